"""Grad-CAM's first step, in closed form."""

from typing import Any

import keras
import tensorflow as tf

from dcam.layers.score import score_slope


@keras.saving.register_keras_serializable("dcam")
class ClassGradient(keras.layers.Layer):
    """The gradient of a class's score with respect to the activations, for a pool-then-dense head.

    Takes activations (N, h, w, K), logits (N, C), the dense kernel (K, C) and a one-hot class (N, C). The
    gradient is the same at every position, so it is returned as (N, 1, 1, K).
    """

    def __init__(self, log_odds: bool = True, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "trainable": False})
        self.log_odds = log_odds

    def call(
        self, activations: tf.Tensor, logits: tf.Tensor, kernel: tf.Tensor, one_hot: tf.Tensor
    ) -> tf.Tensor:
        positions = tf.cast(tf.reduce_prod(tf.shape(activations)[1:3]), logits.dtype)
        gradient = tf.matmul(score_slope(logits, one_hot, self.log_odds), kernel, transpose_b=True)
        return gradient[:, None, None, :] / positions

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "log_odds": self.log_odds}
