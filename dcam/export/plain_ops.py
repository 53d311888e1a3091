"""Running a model without the operations that other runtimes lack, or run slowly."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from dcam.graph.graph import Graph, Step, Value, flattened
from dcam.layers import TapedClassGradient
from dcam.layers.precision import needs_float32
from dcam.layers.taped_class_gradient import taped_gradient

Gradient = Callable[[Graph, tf.Tensor, tf.Tensor, bool], tuple[tf.Tensor, tf.Tensor]]
"""As `taped_gradient`, for a head in the form of a graph."""


def _under_tape(head: Graph, *arguments: Any) -> tuple[tf.Tensor, tf.Tensor]:
    return taped_gradient(head.run, *arguments)


def plain_function(
    model: keras.Model, gradient: Gradient = _under_tape
) -> Callable[..., dict[str, tf.Tensor]]:
    """From the model's inputs to its outputs by name, with no XLA, and with `gradient` for the map."""
    inputs = [Value(each.name, tuple(each.shape), each.dtype) for each in model.inputs]
    steps, outputs = flattened(model, inputs)
    plain = [_plain(step, gradient) for step in steps]

    def run(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        known = dict(zip(inputs, tensors, strict=True))
        for step in plain:
            step.run(known)
        return {name: known[value] for name, value in zip(model.output_names, outputs, strict=True)}

    return run


def _plain(step: Step, gradient: Gradient) -> Step:
    layer = step.operation
    if isinstance(layer, TapedClassGradient):
        head = Graph.of(layer.head).with_each_step(lambda inner: _plain(inner, gradient))
        return dataclasses.replace(
            step, operation=lambda cells, one_hot: gradient(head, cells, one_hot, layer.log_odds)
        )
    if isinstance(layer, keras.layers.Resizing) and _enlarges_rgb(layer, step.inputs[0].shape):
        return dataclasses.replace(step, operation=functools.partial(_enlarged, layer.height, layer.width))
    if isinstance(layer, keras.layers.Dense | keras.layers.Conv2D) and needs_float32(layer.name):
        return dataclasses.replace(step, operation=functools.partial(_on_cpu, layer))
    if type(layer) is keras.layers.Conv2D and layer.groups > 1 and layer.data_format == "channels_last":
        return dataclasses.replace(step, operation=functools.partial(_grouped_convolution, layer))
    return step


def _on_cpu(layer: keras.Layer, features: tf.Tensor, **_: Any) -> tf.Tensor:
    """A server's GPU would run the photo meter and the trust in TF32."""
    with tf.device("CPU"):
        return layer(features)


def _enlarges_rgb(layer: keras.layers.Resizing, shape: tuple[Any, ...]) -> bool:
    is_plain = layer.interpolation == "bilinear" and not (
        layer.crop_to_aspect_ratio or layer.pad_to_aspect_ratio
    )
    return is_plain and shape[3] == 3 and shape[1] <= layer.height and shape[2] <= layer.width


def _enlarged(height: int, width: int, images: tf.Tensor, **_: Any) -> tf.Tensor:
    """Runtimes resize pixel by pixel, which is slow for three channels. So whole rows stand in for pixels."""
    rows = tf.image.resize(images, (images.shape[1], width))
    tall = tf.image.resize(tf.reshape(rows, (-1, rows.shape[1], 1, width * 3)), (height, 1))
    return tf.reshape(tall, (-1, height, width, 3))


def _grouped_convolution(layer: keras.layers.Conv2D, features: tf.Tensor, **_: Any) -> tf.Tensor:
    """Keras would compile this with XLA, which TF Serving turns off."""
    options = {name: getattr(layer, name) for name in ("strides", "padding", "dilation_rate")}
    kernel = tf.convert_to_tensor(layer.kernel)
    if layer.groups == features.shape[-1]:
        by_channel = tf.reshape(kernel, (*layer.kernel_size, layer.groups, -1))
        result = keras.ops.depthwise_conv(features, by_channel, **options)
    else:
        groups = zip(*(tf.split(each, layer.groups, axis=3) for each in (features, kernel)), strict=True)
        result = tf.concat([keras.ops.conv(*group, **options) for group in groups], axis=3)
    return layer.activation(result + layer.bias if layer.use_bias else result)
