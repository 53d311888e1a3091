"""A trunk or tail as training runs it, with less work. Saved models are not affected."""

import collections
import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from dcam.models import winograd
from dcam.models.graph import Graph, Step


def fused(model: keras.Model) -> Callable[[tf.Tensor], tf.Tensor]:
    return folded(Graph.of(model)).run


def folded(graph: Graph) -> Graph:
    """The graph in inference mode, with each batch norm folded into the convolution before it.

    The fold scales the kernel rather than the far larger activations. It is made from the model's own
    variables at each call, so gradients and updates are those of the plain model.
    """
    readers = collections.defaultdict(list)
    for step in graph.steps:
        for value in step.inputs:
            readers[value].append(step)
    steps, absorbed = [], set()
    for step in graph.steps:
        following = readers[step.outputs[0]]
        if len(following) == 1 and _can_fold(step.operation, following[0].operation):
            operation = functools.partial(_convolve_and_normalise, step.operation, following[0].operation)
            steps.append(Step(operation, step.arguments, following[0].outputs))
            absorbed.add(following[0])
        elif step not in absorbed:
            steps.append(step)
    return Graph(tuple(steps), graph.input, graph.output)


def _can_fold(convolution: Any, norm: Any) -> bool:
    return (
        type(convolution) is keras.layers.Conv2D
        and convolution.activation is keras.activations.linear
        and convolution.groups == 1
        and convolution.data_format == "channels_last"
        and type(norm) is keras.layers.BatchNormalization
        and norm.axis in (-1, 3)
    )


def _convolve_and_normalise(
    convolution: keras.layers.Conv2D, norm: keras.layers.BatchNormalization, features: tf.Tensor, **_: object
) -> tf.Tensor:
    scale = tf.math.rsqrt(norm.moving_variance + norm.epsilon) * (norm.gamma if norm.scale else 1.0)
    shift = ((convolution.bias if convolution.use_bias else 0.0) - norm.moving_mean) * scale
    result = _convolve(convolution, features, convolution.kernel * scale)
    return tf.nn.bias_add(result, shift + norm.beta if norm.center else shift)


def _convolve(convolution: keras.layers.Conv2D, features: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    if _suits_winograd(convolution, features):
        return winograd.convolve(features, kernel)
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
