"""Ablation-CAM (Desai and Ramaswamy 2020): a channel weighs as much as the score falls without it."""

import tensorflow as tf

from dcam.cams.context import Context, Method
from dcam.layers.class_activation_map import weighted_sum
from dcam.layers.score import class_score

_INVERTED = (
    "Ablation-CAM divides by the logit, so where that is negative its map shows the evidence against the "
    'class; score="probability" does not'
)


def ablation_cam(context: Context) -> tf.Tensor:
    grid, count = context.layer.grid, context.activations.shape[-1]
    ones = [1] * (len(context.native.shape) - 2)

    def without(image: int, channels: tf.Tensor) -> tf.Tensor:
        shape = (-1, count, *ones) if grid.channels_first else (-1, *ones, count)
        return context.native[image] * tf.reshape(1 - tf.one_hot(channels, count), shape)

    whole = class_score(context.logits(context.native), context.one_hot, context.log_odds)
    falls = whole[:, None] - context.scores(context.layer.value, without, at_once=32)
    # The paper divides each fall by the score. A probability is positive, so that would only scale the map.
    if context.score == "logit":
        falls *= tf.sign(whole)[:, None]
        context.doubts[_INVERTED] = whole < 0
    return weighted_sum(context.activations, falls[:, None, None])


METHOD = Method(ablation_cam)
