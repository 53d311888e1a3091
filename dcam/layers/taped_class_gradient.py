"""Grad-CAM's first step, for any head."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from dcam.layers.score import score_slope

# Keeps small gradients from underflowing in a half-precision head. A power of two costs no precision.
_GRADIENT_SCALE = 64.0


def taped_gradient(
    head: Callable[[tf.Tensor], tf.Tensor], activations: tf.Tensor, one_hot: tf.Tensor, log_odds: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """The logits, and the gradient of the class's score with respect to `activations`."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(activations)
        logits = tf.cast(head(activations), activations.dtype)
    slope = score_slope(logits, one_hot, log_odds) * _GRADIENT_SCALE
    gradient = tape.gradient(logits, activations, slope, unconnected_gradients="zero")
    return logits, gradient / _GRADIENT_SCALE


@keras.saving.register_keras_serializable("dcam")
class TapedClassGradient(keras.layers.Layer):
    """Runs `head` (activations to logits) under a tape, and returns its logits and the class's gradient.

    The layer has no weights but the head's. The head always runs in inference mode: a map taken under
    dropout would not be the map that is served.
    """

    def __init__(self, head: keras.Model, log_odds: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.head = head
        self.log_odds = log_odds
        self.built = True

    def call(self, activations: tf.Tensor, one_hot: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return taped_gradient(lambda x: self.head(x, training=False), activations, one_hot, self.log_odds)

    def compute_output_spec(self, activations: Any, one_hot: Any) -> tuple[Any, Any]:
        dtype = self.compute_dtype
        return keras.KerasTensor(one_hot.shape, dtype), keras.KerasTensor(activations.shape, dtype)

    def get_config(self) -> dict[str, Any]:
        head = keras.saving.serialize_keras_object(self.head)
        return {**super().get_config(), "head": head, "log_odds": self.log_odds}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "TapedClassGradient":
        return cls(**{**config, "head": keras.saving.deserialize_keras_object(config["head"])})
