"""A user's classifier and the scale of its images, as ROAD needs them."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.errors import DcamError
from dcam.features.live import in_batches
from dcam.feeding.scaling import FORMS, Scaling
from dcam.graph.classifier import Classifier
from dcam.graph.grid_following import picture_grid
from dcam.graph.model_inputs import HoldsClassifier, checked_images, plain_model
from dcam.kernels.fusion import folded

_PIXELS_AT_ONCE = 2**20


class ScaledClassifier:
    """Classifies images with whatever weights the model holds at the time of the call."""

    def __init__(self, model: keras.Model | HoldsClassifier, images: Any, scaling: str) -> None:
        images = checked_images(model := plain_model(model), images)
        if images.ndim != 4 or not len(images) or picture_grid(images.shape).channels_first:
            raise DcamError(
                f"images must be (N, H, W, C), channels last, and at least one; received {images.shape}"
            )
        scale = Scaling.parse(scaling, images.shape[3])
        self.black, self.extent = -scale.centre / scale.spread, 255 / scale.spread
        low, high = (self.to_unit(extreme(images, axis=(0, 1, 2))) for extreme in (np.min, np.max))
        # All-dark images on the right scale are rarer than bright ones on a scale of 0 to 1.
        is_shrunk = (high - low).max() < 0.025 and 0 < np.abs(images).max() < 3 and np.max(self.extent) > 100
        if is_shrunk or not (low.min() > -0.25 and high.max() < 1.25):
            raise DcamError(
                f"images run from {images.min():g} to {images.max():g}, which is not the scale of scaling "
                f"{scaling!r}; name the model's as scaling: {FORMS}"
            )
        self.size = images.shape[1:3]
        self.batch_size = min(max(2, _PIXELS_AT_ONCE // math.prod(images.shape[1:3])), 256)
        self.classifier = Classifier(model, images)
        graph, activation = folded(self.classifier.graph), self.classifier.activation

        def predict(batch: tf.Tensor) -> tf.Tensor:
            self.classifier.synchronise()
            logits = graph.run(tf.cast(batch, graph.input.dtype))
            return keras.activations.get(activation)(tf.cast(logits, tf.float32))

        self._predict = tf.function(
            predict, input_signature=[tf.TensorSpec(graph.input.shape)], autograph=False
        )

    def to_unit(self, images: np.ndarray) -> np.ndarray:
        return (images.astype(np.float32) - self.black) / self.extent

    def from_unit(self, images: np.ndarray) -> np.ndarray:
        return images * self.extent + self.black

    def batches(self, count: int) -> list[np.ndarray]:
        return in_batches(np.arange(count), self.batch_size)

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        return np.concatenate([self._predict(np.float32(images[rows])) for rows in self.batches(len(images))])

    def verdicts(self, images: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(N, 2): whether the label is predicted, and its probability."""
        probabilities = self.probabilities(images)
        own = probabilities[np.arange(len(labels)), labels]
        is_right = own > 0.5 if self.classifier.picks_one is False else probabilities.argmax(1) == labels
        return np.stack([is_right, own], axis=1)
