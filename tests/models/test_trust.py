import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

import dcam
from dcam.biases import simulated
from dcam.metrics import pcc
from dcam.models.familiarity import Kind
from tests.support import read_csv

BLANKS = [np.full((48, 64, 3), value, np.uint8) for value in (0, 128, 255)]


def test_unlikeness_is_a_mahalanobis_distance_that_few_of_the_same_kind_pass():
    rng = np.random.default_rng(0)
    known, others = rng.normal(size=(2, 2000, 6)) @ (np.eye(6) + rng.normal(0, 0.2, (6, 6))) * np.arange(1, 7)
    distances = Kind.of(known).distance(others)
    direct = cdist(others, [known.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(known.T)))[:, 0]
    assert np.corrcoef(distances, direct)[0, 1] > 0.99 and 0.02 < (distances > 1).mean() < 0.07


@pytest.fixture(scope="module")
def model(trained):
    return dcam.load(trained)


def test_trust_is_high_for_known_photos_and_low_for_blank_or_strange_ones(model, photos):
    clean = [dcam.read_image(file)[::-1] for file in sorted(photos.glob("*/*"))]
    assert (model.explain(clean).trust > 0.5).mean() >= 0.9
    stripes = [np.uint8(each // 4 + 190 * (np.arange(64) % 16 < 8)[:, None]) for each in clean[::6]]
    result = model.explain(BLANKS + stripes)
    assert result.trust.max() < 0.5 and result.warning(0).startswith("Do not rely")
    assert model.original.explain(BLANKS).trust is None


def test_trust_follows_the_true_match(model, photos):
    clean = [dcam.read_image(file)[::-1] for file in sorted(photos.glob("*/*"))]
    blurred = model.explain([simulated("blur").apply(each, 40 * (n % 6)) for n, each in enumerate(clean)])
    assert spearmanr(blurred.trust, pcc(blurred.cams, model.original.explain(clean).cams))[0] > 0.5


@pytest.mark.slow
def test_trust_and_its_warning_are_in_the_csv_and_in_every_export_with_a_map(
    cli, model, trained, photos, tmp_path
):
    from ai_edge_litert.interpreter import Interpreter
    from onnxruntime import InferenceSession

    files = [tmp_path / "grey.png", photos / "red/00.png"]
    Image.fromarray(BLANKS[1]).save(files[0])
    expected, pixels = model.explain(files).trust, np.stack([dcam.read_image(file) for file in files])
    assert (
        "do not rely on 1 of 2" in cli("explain", f"--model={trained}", f"--out={tmp_path}/maps", *files).err
    )
    rows = read_csv(tmp_path / "maps/explanations.csv")
    assert [float(row["trust"]) for row in rows] == pytest.approx(expected, abs=1e-4)
    loaded = tf.saved_model.load(str(model.export(tmp_path / "served")))
    served = loaded.explain_pixels(pixels)
    np.testing.assert_allclose(served["trust"], expected, atol=1e-3)
    assert (
        [text.decode() for text in served["warning"].numpy()] == [row["warning"] for row in rows] != ["", ""]
    )
    phone = Interpreter(str(model.export(tmp_path / "phone", format="litert"))).get_signature_runner()
    portable = InferenceSession(model.export(tmp_path / "portable", format="onnx"))
    for photo, trust in zip(np.float32(pixels[:, None]), expected, strict=True):
        assert phone(image=photo)["trust"][0] == pytest.approx(trust, abs=1e-3)
        assert portable.run(["trust"], {"image": photo})[0][0] == pytest.approx(trust, abs=1e-3)
    assert json.loads((tmp_path / "phone/classes.json").read_text())["warning"] == rows[0]["warning"]
