"""Grad-CAM and its relatives, which weigh the activations by the gradient of the class's score."""

import tensorflow as tf

from dcam.cams.context import Context
from dcam.layers.class_activation_map import weighted_sum
from dcam.layers.taped_class_gradient import taped_gradient
from dcam.registries import GRADIENT_CAMS


def gradient_cam(method: str, context: Context) -> tf.Tensor:
    logits, gradient = taped_gradient(context.logits, context.native, context.one_hot, context.log_odds)
    is_flat = ~tf.reduce_any(gradient != 0, axis=range(1, gradient.shape.rank))
    context.doubts["a map is empty because the score has no gradient; is the model's output saturated?"] = (
        is_flat
    )
    weights = GRADIENT_CAMS[method](context.activations, context.layer.grid.upright(gradient))
    # A NaN among the logits need not reach the gradient, but it must reach the map to be reported.
    return (
        weighted_sum(context.activations, weights) + 0 * tf.reduce_sum(tf.sign(logits), axis=1)[:, None, None]
    )
