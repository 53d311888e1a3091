"""A trunk or tail as training runs it, with less work. Saved models are not affected."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from dcam.models import winograd
from dcam.models.graph import Graph, Step

_MOMENTUM = 0.9  # Of the moving statistics; a run has too few steps for the usual 0.99.


def fused(model: keras.Model) -> Callable[[tf.Tensor], tf.Tensor]:
    """`model` in inference mode, with each batch norm folded into the convolution before it.

    The fold scales the kernel rather than the far larger activations. It is made from the model's own
    variables at each call, so gradients and updates are those of the plain model.
    """
    graph = Graph.of(model)
    readers = collections.defaultdict(list)
    for step in graph.steps:
        for value in step.inputs:
            readers[value].append(step)
    steps, folded = [], set()
    for step in graph.steps:
        following = readers[step.outputs[0]]
        if len(following) == 1 and _can_fold(step.operation, following[0].operation):
            operation = functools.partial(_convolve_and_normalise, step.operation, following[0].operation)
            steps.append(Step(operation, step.arguments, following[0].outputs))
            folded.add(following[0])
        elif step not in folded:
            steps.append(step)
    return Graph(tuple(steps), graph.input, graph.output).run


def adapting(model: keras.Model) -> Callable[[tf.Tensor], tf.Tensor]:
    """`model` with each batch norm using, and recording, the batch's statistics. Dropout stays off."""
    graph, steps = Graph.of(model), []
    for step in graph.steps:
        operation = step.operation
        if type(operation) is keras.layers.BatchNormalization:
            if step.outputs[0].is_spatial and operation.axis in (-1, 3):
                operation = functools.partial(_normalise_by_batch, operation)
        elif _is_plain(operation) and not operation.use_bias:
            operation = functools.partial(_convolve, operation, kernel=operation.kernel)
        steps.append(step if operation is step.operation else Step(operation, step.arguments, step.outputs))
    return Graph(tuple(steps), graph.input, graph.output).run


def _normalise_by_batch(norm: keras.layers.BatchNormalization, features: tf.Tensor, **_: object) -> tf.Tensor:
    ones = tf.ones(features.shape[-1])
    result, mean, variance = tf.compat.v1.nn.fused_batch_norm(
        features,
        ones * norm.gamma if norm.scale else ones,
        ones * norm.beta if norm.center else 0 * ones,
        epsilon=norm.epsilon,
    )
    for moving, value in ((norm.moving_mean, mean), (norm.moving_variance, variance)):
        moving.assign(moving * _MOMENTUM + tf.stop_gradient(value) * (1 - _MOMENTUM))
    return result


def _is_plain(convolution: Any) -> bool:
    return (
        type(convolution) is keras.layers.Conv2D
        and convolution.activation is keras.activations.linear
        and convolution.groups == 1
        and convolution.data_format == "channels_last"
    )


def _can_fold(convolution: Any, norm: Any) -> bool:
    return _is_plain(convolution) and type(norm) is keras.layers.BatchNormalization and norm.axis in (-1, 3)


def _convolve_and_normalise(
    convolution: keras.layers.Conv2D, norm: keras.layers.BatchNormalization, features: tf.Tensor, **_: object
) -> tf.Tensor:
    scale = tf.math.rsqrt(norm.moving_variance + norm.epsilon) * (norm.gamma if norm.scale else 1.0)
    shift = ((convolution.bias if convolution.use_bias else 0.0) - norm.moving_mean) * scale
    result = _convolve(convolution, features, convolution.kernel * scale)
    return tf.nn.bias_add(result, shift + norm.beta if norm.center else shift)


def _convolve(convolution: keras.layers.Conv2D, features: tf.Tensor, kernel: Any, **_: object) -> tf.Tensor:
    if _suits_winograd(convolution, features):
        return winograd.convolve(features, tf.convert_to_tensor(kernel))
    return convolution.convolution_op(features, kernel)


def _suits_winograd(convolution: keras.layers.Conv2D, features: tf.Tensor) -> bool:
    """Its transforms pay off on small, deep maps. cuDNN makes that choice by itself."""
    return (
        (convolution.kernel_size, convolution.strides, convolution.dilation_rate) == ((3, 3), (1, 1), (1, 1))
        and convolution.padding == "same"
        and all(side in (7, 8) for side in features.shape[1:3])
        and min(features.shape[-1], convolution.filters) >= 256
        and not tf.config.list_logical_devices("GPU")
    )
