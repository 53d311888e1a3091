"""Grad-CAM's second step. The CAM methods differ only here."""

from typing import Any

import keras
import tensorflow as tf

from dcam.errors import check_choice
from dcam.registries import GRADIENT_CAMS


def _total(values: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(values, axis=(1, 2), keepdims=True)


def grad_cam(activations: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(gradient, axis=(1, 2), keepdims=True)


def grad_cam_plus_plus(activations: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
    """Chattopadhay et al. 2018: `g² / (2g² + g³ΣA)` weighs each positive gradient; `g²` cancels."""
    positive = tf.nn.relu(gradient) + tf.zeros_like(activations)
    return _total(tf.math.divide_no_nan(positive, 2 + positive * _total(activations)))


def xgrad_cam(activations: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
    """Fu et al. 2020: the gradient's mean, weighted by the activations."""
    return tf.math.divide_no_nan(_total(gradient * activations), _total(activations))


def hires_cam(activations: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
    """Draelos and Carin 2020: each position keeps its own gradient."""
    return gradient


def layer_cam(activations: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
    """Jiang et al. 2021: each position keeps its own gradient, where positive."""
    return tf.nn.relu(gradient)


@keras.saving.register_keras_serializable("dcam")
class ChannelWeights(keras.layers.Layer):
    """Turns activations and their gradient into weights that broadcast against the activations."""

    def __init__(self, method: str = "gradcam", **kwargs: Any) -> None:
        check_choice("method", method, GRADIENT_CAMS)
        super().__init__(**{**kwargs, "trainable": False})
        self.method = method

    def call(self, activations: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        return GRADIENT_CAMS[self.method](activations, gradient)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "method": self.method}
