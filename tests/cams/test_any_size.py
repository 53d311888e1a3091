"""A model that takes any size is compiled once for all but the first size, and its maps do not show it."""

import keras
import numpy as np
import pytest
from keras import layers

import dcam
from dcam.graph.classifier import Classifier

pytestmark = pytest.mark.filterwarnings("ignore:the map of")


class ReversedIfSized(keras.Layer):
    def call(self, x):
        return x if x.shape[1] is None else x[..., ::-1]


def model_with(middle):
    keras.utils.set_random_seed(0)
    stack = [layers.ZeroPadding2D(((0, 3), (2, 0))), layers.Conv2D(6, 5, 2, activation="relu"), middle]
    head = [layers.Conv2D(8, 3, 3, activation="relu"), layers.GlobalAveragePooling2D(), layers.Dense(3)]
    return keras.Sequential([keras.Input((None, None, 3)), *stack, *head])


@pytest.mark.parametrize(
    ("middle", "method", "analyses"),
    [(layers.Identity, "gradcam", 2), (layers.Identity, "eigencam", 4), (ReversedIfSized, "gradcam", 4)],
)
def test_maps_do_not_depend_on_the_sizes_that_came_before(middle, method, analyses, monkeypatch):
    model, rng, made = model_with(middle()), np.random.default_rng(0), []
    # At the first size the last convolution has one cell, so the layer before it is mapped.
    batches = [rng.random((2, *size, 3), np.float32) for size in ((8, 8), (30, 41), (52, 33), (27, 27))]
    original = Classifier.__init__
    monkeypatch.setattr(Classifier, "__init__", lambda *args: made.append(original(*args)))
    ours = [dcam.grad_cam(model, batch, method=method, full_size=True) for batch in batches]
    assert len(made) == analyses
    for batch, cams in list(zip(batches, ours, strict=True))[2:]:
        fresh = dcam.grad_cam(model_with(middle()), batch, method=method, full_size=True)
        assert fresh.any()
        np.testing.assert_allclose(cams, fresh, atol=1e-4)


def test_a_size_that_is_too_small_is_still_refused_in_one_line():
    model = model_with(layers.Identity())
    dcam.grad_cam(model, np.ones((1, 30, 30, 3)))
    with pytest.raises(dcam.DcamError, match="does not take images of shape"):
        dcam.grad_cam(model, np.ones((1, 1, 1, 3)))
