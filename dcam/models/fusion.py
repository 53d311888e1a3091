"""A trunk or tail as training runs it, with less work. Saved models are not affected."""

import collections
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from dcam.models import winograd
from dcam.models.graph import Graph, Step
from dcam.models.photo_meter import FRONT

_WEIGHTLESS = (
    keras.layers.Activation,
    keras.layers.Add,
    keras.layers.AveragePooling2D,
    keras.layers.Concatenate,
    keras.layers.MaxPooling2D,
    keras.layers.ReLU,
    keras.layers.ZeroPadding2D,
)


def fused(model: keras.Model, precision: str = "float32") -> Callable[[tf.Tensor], tf.Tensor]:
    graph = folded(Graph.of(model), precision)
    return lambda features: tf.cast(graph.run(features), tf.float32)


def folded(graph: Graph, precision: str = "float32") -> Graph:
    """The graph in inference mode, with each batch norm folded into the convolution before it.

    The fold scales the kernel rather than the far larger activations. It is made from the model's own
    variables at each call, so gradients and updates are those of the plain model. Under a mixed `precision`,
    convolutions and the plain layers between them compute in 16 bits, and all else in float32.
    """
    readers = collections.defaultdict(list)
    for step in graph.steps:
        for value in step.inputs:
            readers[value].append(step)
    steps, absorbed, dtype = [], set(), precision.removeprefix("mixed_")
    for step in graph.steps:
        following = readers[step.outputs[0]]
        if len(following) == 1 and _can_fold(step.operation, following[0].operation):
            operation = functools.partial(
                _convolve_and_normalise, step.operation, following[0].operation, dtype
            )
            steps.append(Step(operation, step.arguments, following[0].outputs))
            absorbed.add(following[0])
        elif step not in absorbed:
            operation = step.operation if dtype == "float32" else _in_16_bits(step.operation, dtype)
            steps.append(Step(operation, step.arguments, step.outputs))
    return dataclasses.replace(graph, steps=tuple(steps))


def _in_16_bits(operation: Any, dtype: str) -> Any:
    """Leaves the layer itself alone, so that the saved model stays float32."""
    if isinstance(operation, keras.Layer) and operation.name.startswith(FRONT):
        return operation  # It magnifies faint detail, which 16 bits would round away.
    if type(operation) in _WEIGHTLESS:
        return type(operation).from_config({**operation.get_config(), "dtype": dtype})
    if _is_plain_convolution(operation):
        return functools.partial(_convolve_and_activate, operation, dtype)
    if isinstance(operation, keras.Layer):
        return operation  # It casts its inputs back to float32.
    return lambda *args, **kwargs: operation(*keras.tree.map_structure(_widened, args), **kwargs)


def _widened(value: Any) -> Any:
    return tf.cast(value, tf.float32) if tf.is_tensor(value) and value.dtype.is_floating else value


def _is_plain_convolution(layer: Any) -> bool:
    return (
        type(layer) in (keras.layers.Conv2D, keras.layers.SeparableConv2D)
        and getattr(layer, "groups", 1) == 1
        and layer.data_format == "channels_last"
    )


def _can_fold(convolution: Any, norm: Any) -> bool:
    return (
        _is_plain_convolution(convolution)
        and convolution.activation is keras.activations.linear
        and type(norm) is keras.layers.BatchNormalization
        and norm.axis in (-1, 3)
    )


def _convolve_and_normalise(
    convolution: Any, norm: keras.layers.BatchNormalization, dtype: str, features: tf.Tensor, **_: object
) -> tf.Tensor:
    scale = tf.math.rsqrt(norm.moving_variance + norm.epsilon) * (norm.gamma if norm.scale else 1.0)
    shift = ((convolution.bias if convolution.use_bias else 0.0) - norm.moving_mean) * scale
    result = _convolve(convolution, tf.cast(features, dtype), scale)
    return tf.nn.bias_add(result, tf.cast(shift + norm.beta if norm.center else shift, dtype))


def _convolve_and_activate(convolution: Any, dtype: str, features: tf.Tensor, **_: object) -> tf.Tensor:
    result = _convolve(convolution, tf.cast(features, dtype), 1.0)
    return convolution.activation(result + tf.cast(convolution.bias if convolution.use_bias else 0.0, dtype))


def _convolve(convolution: Any, features: tf.Tensor, scale: Any) -> tf.Tensor:
    if isinstance(convolution, keras.layers.SeparableConv2D):
        kernels = (convolution.depthwise_kernel * 1.0, convolution.pointwise_kernel * scale)
        options = {name: getattr(convolution, name) for name in ("strides", "padding", "dilation_rate")}
        return keras.ops.separable_conv(features, *(tf.cast(k, features.dtype) for k in kernels), **options)
    kernel = tf.cast(convolution.kernel * scale, features.dtype)
    if _suits_matrix_products(convolution, features):
        if convolution.kernel_size == (1, 1):
            channels, filters = kernel.shape[2:]
            products = tf.reshape(features, (-1, channels)) @ tf.reshape(kernel, (channels, filters))
            return tf.reshape(products, (-1, *features.shape[1:3], filters))
        if convolution.kernel_size in ((3, 3), (1, 3), (3, 1)):
            return winograd.convolve(features, kernel)
    return convolution.convolution_op(features, kernel)


def _suits_matrix_products(convolution: keras.layers.Conv2D, features: tf.Tensor) -> bool:
    """On small, deep maps these beat the CPU's own convolutions and their gradients. cuDNN needs no help."""
    sides, channels = features.shape[1:3], min(features.shape[-1], convolution.filters)
    is_last_block = all(side in (7, 8) for side in sides) and features.shape[-1] >= 256 and channels >= 192
    # On larger or shallower maps, Winograd's transforms cost more than they save.
    is_earlier_block = (
        convolution.kernel_size == (3, 3) and channels >= 128 and set(sides) <= set(range(7, 29))
    )
    return (
        (convolution.strides, convolution.dilation_rate, convolution.padding) == ((1, 1), (1, 1), "same")
        and features.dtype == tf.float32
        and (is_last_block or is_earlier_block)
        and not tf.config.list_logical_devices("GPU")
    )
