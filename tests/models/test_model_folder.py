import json
import shutil

import keras
import numpy as np
import pytest

import dcam
from tests.support import CHECKOUT

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)


@pytest.fixture(scope="module")
def model(trained):
    return dcam.load(trained)


def test_a_model_can_be_moved_and_opens_in_safe_mode(model, tmp_path):
    model.save(tmp_path / "first")
    moved = shutil.move(tmp_path / "first", tmp_path / "élan vital")
    np.testing.assert_array_equal(dcam.load(moved).explain(IMAGES).cams, model.explain(IMAGES).cams)
    plain = keras.saving.load_model(moved / "model.keras", safe_mode=True)
    probabilities, cams, levels = plain([IMAGES, np.eye(3)])
    np.testing.assert_allclose(cams, model.explain(IMAGES, [0, 1, 2]).cams, atol=1e-5)
    assert (probabilities.shape, levels.shape) == ((3, 3), (3,))
    card = json.loads((moved / "model.json").read_text())
    assert (card["classes"], card["bias"]["name"]) == (["blue", "green", "red"], "blur")
    assert card["provenance"]["settings"]["backbone"] == "mine.keras"
    with pytest.raises(dcam.DcamError, match="already exists"):
        model.save(moved)


@pytest.mark.parametrize(
    ("file", "spoil", "message"),
    [
        ("model.json", lambda data: data.replace(b'"version": 5', b'"version": 99'), "newer dcam"),
        ("model.json", lambda data: data[:50], "not valid JSON"),
        ("model.keras", lambda data: data[:-9], "model.keras: missing or damaged"),
        ("teacher.npz", lambda data: b"", "teacher.npz: missing or damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(trained, tmp_path, file, spoil, message):
    folder = shutil.copytree(trained / "model", tmp_path / "model")
    (folder / file).write_bytes(spoil((folder / file).read_bytes()))
    with pytest.raises(dcam.DcamError, match=message):
        dcam.load(folder)


def test_explain_takes_names_numbers_and_mixed_sizes(model):
    mixed = [IMAGES[0], np.zeros((50, 9, 3), np.uint8), IMAGES[2].astype(float)]
    by_name, by_number = model.explain(mixed, ["red", "blue", 1]), model.explain(mixed, np.array([2, 0, 1]))
    np.testing.assert_array_equal(by_name.cams, by_number.cams)
    default = model.explain(IMAGES)
    np.testing.assert_array_equal(default.cams, model.explain(IMAGES, default.probabilities.argmax(1)).cams)
    assert model.explain([]).cams.shape == (0, 8, 8)


@pytest.mark.parametrize(
    ("images", "classes", "message"),
    [
        (IMAGES[0], None, "pass .image."),
        (IMAGES * np.nan, None, "scale 0-255"),
        (IMAGES, 3, "from 0 to 2"),
        (IMAGES, "mauve", "mauve"),
        (IMAGES, [0, 1], "each of 3 images"),
    ],
)
def test_explain_names_bad_input(model, images, classes, message):
    with pytest.raises(dcam.DcamError, match=message):
        model.explain(images, classes)


def test_the_public_names_load_and_are_documented():
    reference = (CHECKOUT / "docs" / "api.md").read_text()
    for name in dcam.__all__:
        assert getattr(dcam, name).__doc__ and f"dcam.{name}" in reference
