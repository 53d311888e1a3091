"""The methods that use no gradient, against their papers' definitions in NumPy."""

import contextlib

import keras
import numpy as np
import pytest
import scipy.ndimage
import scipy.special
import sklearn.decomposition
from keras import layers

import dcam
from tests.models.parts import CLASSES, IMAGES, body, chain, model_of, same, scaled


@pytest.fixture(scope="module")
def rig():
    keras.utils.set_random_seed(1)
    front = chain(*body(), layers.Conv2D(37, 1, activation="relu"))  # More channels than run at once.
    back = chain(layers.Flatten(), layers.Dense(9, "tanh"), layers.Dense(3))
    return model_of(front, back), np.asarray(front(IMAGES)), back


def scores(logits, score):
    logits = np.asarray(logits, float)
    own = logits[np.arange(4), CLASSES]
    return (
        own
        if score == "logit"
        else scipy.special.logit(np.exp(own - scipy.special.logsumexp(logits, axis=1)))
    )


@pytest.mark.parametrize("score", ["logit", "probability"])
def test_score_cam(rig, score):
    model, activations, _ = rig
    masks = scipy.ndimage.zoom(activations, (1, 4, 4, 1), order=1)
    masks = (masks - masks.min(axis=(1, 2), keepdims=True)) / (
        np.ptp(masks, axis=(1, 2), keepdims=True) + 1e-12
    )
    found = np.stack([scores(model(IMAGES * masks[..., [k]]), score) for k in range(37)], axis=1)
    expected = scaled(np.einsum("nhwk,nk->nhw", activations, scipy.special.softmax(found, axis=1)))
    same(dcam.grad_cam(model, IMAGES, CLASSES, score=score, method="scorecam"), expected)


@pytest.mark.parametrize("score", ["logit", "probability"])
def test_ablation_cam(rig, score):
    model, activations, back = rig
    without = np.stack([scores(back(activations * (np.arange(37) != k)), score) for k in range(37)], axis=1)
    whole = scores(back(activations), score)[:, None]
    expected = scaled(
        np.einsum("nhwk,nk->nhw", activations, (whole - without) / (whole if score == "logit" else 1))
    )
    with (
        pytest.warns(UserWarning, match="evidence against") if score == "logit" else contextlib.nullcontext()
    ):
        same(dcam.grad_cam(model, IMAGES, CLASSES, score=score, method="ablationcam"), expected)
    predicted = np.argmax(model(IMAGES), axis=1)
    same(
        *(dcam.grad_cam(model, IMAGES, each, score=score, method="ablationcam") for each in (None, predicted))
    )


def test_eigen_cam(rig):
    model, activations, _ = rig
    cells = activations.reshape(4, 64, 37)
    first = np.array([sklearn.decomposition.PCA(1).fit_transform(each)[:, 0] for each in cells])
    signs = [
        np.sign(np.corrcoef(a, b)[0, 1]) for a, b in zip(first, np.linalg.norm(cells, axis=2), strict=True)
    ]
    same(dcam.grad_cam(model, IMAGES, method="eigencam"), scaled((first * np.c_[signs]).reshape(4, 8, 8)))


@pytest.mark.slow
def test_they_explain_but_do_not_train(cli, refusal, trained, photos, tmp_path):
    file, model = photos / "red/00.png", dcam.load(trained)
    printed = cli(
        "explain", f"--model={trained}", f"--out={tmp_path}/maps", "--method=scorecam", "--label=red", file
    )
    assert "scorecam of tail/third" in printed.err
    expected = dcam.grad_cam(model, [dcam.read_image(file)], "red", method="scorecam")
    same(np.load(tmp_path / "maps/cams.npz")["cams"], expected)
    assert "cannot be trained" in refusal(
        "train", f"--data={photos}", f"--out={tmp_path}/run", "--method=eigencam"
    )
