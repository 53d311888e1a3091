"""Grad-CAM's third step."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("dcam")
class ClassActivationMap(keras.layers.Layer):
    """The positive part of the weighted sum of channels, scaled to a maximum of 1 in each image."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "trainable": False})

    def call(self, activations: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        return scaled_to_one(weighted_sum(activations, weights))


def weighted_sum(activations: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    if weights.shape[1:3] == (1, 1):  # One product, without a temporary as large as the activations.
        return tf.einsum("nhwk,nk->nhw", activations, weights[:, 0, 0])
    return tf.reduce_sum(activations * weights, axis=-1)


def scaled_to_one(evidence: tf.Tensor) -> tf.Tensor:
    evidence = tf.nn.relu(evidence)
    # An epsilon would shrink faint maps and bend their gradient. An empty map stays empty.
    return tf.math.divide_no_nan(evidence, tf.reduce_max(evidence, axis=(1, 2), keepdims=True))
