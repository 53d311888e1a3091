"""The classifier head of the built-in backbones."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("dcam")
class PooledLogits(keras.layers.Layer):
    """Average pooling, then a dense layer. Returns the logits and the kernel, for `ClassGradient`."""

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = units

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight(shape=(input_shape[-1], self.units), name="kernel")
        self.bias = self.add_weight(shape=(self.units,), initializer="zeros", name="bias")

    def call(self, activations: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        kernel = tf.identity(self.kernel)
        return tf.matmul(tf.reduce_mean(activations, axis=(1, 2)), kernel) + self.bias, kernel

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "units": self.units}
