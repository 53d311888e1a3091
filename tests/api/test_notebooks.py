import dataclasses
import io
import pickle

import keras
import matplotlib
import nbclient
import nbformat
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import dcam
from dcam.data.arrays import open_arrays
from dcam.data.images import decode
from tests.support import CHECKOUT

X = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8)
Y = np.arange(12) % 3


def test_every_form_of_the_same_photos_is_the_same_dataset():
    pairs = tf.data.Dataset.from_tensor_slices((X.astype(np.float32), Y))
    forms = [
        (X, Y),
        (list(X[::-1]), list(Y[::-1])),
        (tf.constant(X), Y[:, None].astype(np.float32)),
        (X, np.eye(3)[Y]),
        (X, np.array(["a", "b", "c"])[Y]),
        pairs,
        pairs.shuffle(12).batch(5),
        pairs.map(lambda x, y: (x, tf.gather(["a", "b", "c"], y))).batch(5),
    ]
    datasets = [open_arrays(form, ["a", "b", "c"]) for form in forms]
    assert len({each.fingerprint for each in datasets}) == 1
    photos = datasets[0].split("train", "test")
    stored = {decode(photos[n].image).tobytes(): photos[n].labels for n in range(len(photos))}
    assert stored == {x.tobytes(): (y,) for x, y in zip(X, Y, strict=True)}
    assert open_arrays(X, None).fingerprint == open_arrays(pairs.map(lambda x, y: x), None).fingerprint
    assert open_arrays((X, np.eye(3)[Y] + np.eye(3)[(Y + 1) % 3]), None).task == "multi_label"
    assert open_arrays((X, Y * 5), None).classes == ["0", "5", "10"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (X / 255, "scale 0-255"),
        (X / 127.5 - 1, "scale 0-255"),
        (X.transpose(0, 3, 1, 2), r"\(H, W, 3\)"),
        ((X, Y[1:]), "12 images, but 11 labels"),
        ((X, Y - 1), "label 0 of data"),
        ((X, Y + 0.5), "label 0 of data"),
        ((X, Y + 1), "there are 3 classes"),
        ((X, Y * 0), "two classes"),
        ([], "no photos"),
        (7, "received int"),
        (tf.data.Dataset.from_tensor_slices(X).repeat(), "without end"),
        (tf.data.Dataset.from_tensor_slices({"image": X}), "map it"),
    ],
)
def test_unclear_arrays_are_refused(data, cause):
    with pytest.raises(dcam.DcamError, match=cause):
        open_arrays(data, ["a", "b", "c"])


def test_debias_takes_a_dataset_and_its_result_carries_the_scores(photos, teacher):
    data = keras.utils.image_dataset_from_directory(
        photos, image_size=(32, 32), class_names=["red", "blue", "green"], verbose=False
    )
    model = dcam.debias(teacher, data, classes=["blue", "green", "red"], preset="smoke", recipe="paper")
    assert model.classes == ["blue", "green", "red"]
    clean = model.scores.query("variant == 'regular' and level == 0 and metric == 'accuracy'")
    assert clean["value"].item() > 0.9
    np.testing.assert_allclose(
        model.original.explain(batch := model.resized(X)).probabilities,
        keras.saving.load_model(teacher)(batch),
        atol=1e-5,
    )


def test_an_overlay_is_a_blend_that_keeps_the_photos_colour():
    photo, cam = np.full((40, 60, 3), (200, 0, 40), np.uint8), np.float32([[0, 0, 0, 1, 1, 1]])
    np.testing.assert_array_equal(dcam.overlay(photo, cam, opacity=0), photo)
    drawn = dcam.overlay(photo, cam, opacity=0.25, colour_map="viridis")
    ends = matplotlib.colormaps["viridis"]([0.0, 1.0])
    np.testing.assert_allclose(drawn[0, [0, -1]], 0.75 * photo[0, :2] + 0.25 * 255 * ends[:, :3], atol=1)
    assert (dcam.overlay(photo, np.ones((2, 2)), (0, 0, 1, 0.4), opacity=1)[:, 50:] < 9).all()
    assert dcam.overlay(photo[..., 0].astype(float), cam).shape == (40, 60, 3)
    for image, heat, options in (
        (photo / 255, cam, {}),
        (photo, cam[None], {}),
        (photo, cam * 9, {}),
        (photo, cam, {"opacity": 2}),
        (photo, cam, {"colour_map": "fire"}),
    ):
        with pytest.raises(dcam.DcamError):
            dcam.overlay(image, heat, **options)


def test_an_explanation_shows_itself_and_still_holds_only_its_results(trained):
    result = dcam.load(trained).explain(X[:2], "red")
    assert Image.open(io.BytesIO(result._repr_png_())).width == 2 * 234 + 10
    assert (
        list(vars(result))
        == list(dataclasses.asdict(result))
        == ["probabilities", "cams", "bias_levels", "trust"]
    )
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.cams == result.cams).all() and copy._repr_png_() is None


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_example_notebook_runs_and_shows_progress_scores_and_pictures(tmp_path):
    notebook = nbformat.read(CHECKOUT / "docs" / "example.ipynb", 4)
    nbclient.execute(notebook, cwd=str(tmp_path))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any(" photos/s" in output.get("text", "") for output in outputs)
    assert any("debiased_mb_deep" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 3
    assert (tmp_path / "phone" / "model.tflite").is_file()
