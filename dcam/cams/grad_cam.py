"""Grad-CAM on any Keras classifier."""

import weakref
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.errors import DcamError, check_choice
from dcam.layers import ChannelWeights, ClassActivationMap
from dcam.layers.taped_class_gradient import taped_gradient
from dcam.models.class_numbers import class_numbers
from dcam.models.classifier import Classifier
from dcam.models.float32 import float32_layers
from dcam.models.graph import input_shape

SCORES = ("probability", "logit")
_BATCH_SIZE = 32
_explainers: "weakref.WeakKeyDictionary[keras.Model, dict[Any, _Explainer]]" = weakref.WeakKeyDictionary()


@float32_layers()
def grad_cam(
    model: keras.Model,
    images: Any,
    classes: Any = None,
    layer: str | keras.Layer | None = None,
    score: str = "probability",
    *,
    method: str = "gradcam",
) -> np.ndarray:
    """Class activation maps of any Keras image classifier, which is left unchanged.

    Args:
        model: takes a batch of images, and returns probabilities or logits.
        images: a batch, exactly as the model takes it.
        classes: the number of the class to explain: one for all images, or one for each. By default, each
            image's predicted class. A model with a single output unit has the classes 0 and 1.
        layer: the layer to map, its name, or its path (`"backbone/conv5"`). By default, the last one with a
            spatial output.
        score: differentiate the class's `"probability"` (through its log-odds, which never saturate) or its
            `"logit"`.
        method: `"gradcam"`, `"gradcam++"`, `"xgradcam"`, `"hirescam"` or `"layercam"`.

    Returns:
        (N, h, w) float32 at the layer's resolution. Each map has a maximum of 1, or is zero everywhere.
    """
    images = checked_images(model, images)
    check_choice("score", score, SCORES)
    # Compiling takes seconds, so it is kept for as long as the model lives and has the same layers.
    key = (images.shape[1:], getattr(layer, "name", layer), score, method, *map(id, model.layers))
    explainers = _explainers.setdefault(model, {})
    if key not in explainers:
        explainers[key] = _Explainer(Classifier(model, images.shape[1:]), layer, score, method)
    return explainers[key](images, classes)


def checked_images(model: keras.Model, images: Any) -> np.ndarray:
    if not isinstance(model, keras.Model):
        raise DcamError(f"model must be a keras.Model; received {type(model).__name__}")
    images, expected = np.asarray(images), input_shape(model) or (None, None, None)
    fits = images.ndim == len(expected) + 1 and all(
        wanted in (None, given) for wanted, given in zip(expected, images.shape[1:], strict=True)
    )
    if not fits or images.dtype.kind not in "uifV":  # V is bfloat16.
        raise DcamError(
            f"images must be numbers of shape {('N', *expected)}; received {images.dtype} {images.shape}"
        )
    return images


class _Explainer:
    def __init__(self, classifier: Classifier, layer: Any, score: str, method: str) -> None:
        graph, mapped = classifier.graph, classifier.spatial_value(layer)
        before, after = graph.up_to(mapped), graph.after(mapped)
        log_odds = score == "probability" and classifier.activation != "sigmoid"
        weigh, combine = ChannelWeights(method, dtype="float32"), ClassActivationMap(dtype="float32")

        def explain(images: tf.Tensor, classes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            classifier.synchronise()
            known: dict[Any, tf.Tensor] = {}  # Skip connections may pass the mapped layer.
            native = before.run(images, known)
            activations = tf.cast(native, tf.float32)
            one_hot = tf.one_hot(classes, classifier.class_count)
            logits, gradient = taped_gradient(
                lambda x: after.run(tf.cast(x, native.dtype), known), activations, one_hot, log_odds
            )
            return combine(activations, weigh(activations, gradient)), logits

        self._class_count, self._dtype, self._size = (
            classifier.class_count,
            graph.input.dtype,
            mapped.shape[1:3],
        )
        signature = [tf.TensorSpec(graph.input.shape, self._dtype), tf.TensorSpec((None,), tf.int32)]
        self._explain = tf.function(explain, input_signature=signature, autograph=False)

    def __call__(self, images: np.ndarray, classes: Any) -> np.ndarray:
        numbers = class_numbers(classes, len(images), self._class_count)
        cams = np.empty((len(images), *self._size), np.float32)
        for start in range(0, len(images), _BATCH_SIZE):
            rows = slice(start, start + _BATCH_SIZE)
            if not np.isfinite(images[rows]).all():
                raise DcamError("images must not hold NaN or infinity")
            cams[rows], logits = self._explain(images[rows].astype(self._dtype, copy=False), numbers[rows])
            if np.isnan(logits).any() or not np.isfinite(cams[rows]).all():
                raise DcamError("the model's scores or their gradients are NaN; did its training diverge?")
        return cams
