"""A trunk or tail as training runs it, with less work. Saved models are not affected."""

import collections
import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from dcam.models.convolution import Convolution, KeptKernels, can_fold, is_plain_convolution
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


def fused(
    model: keras.Model, precision: str = "float32", kept: KeptKernels | None = None
) -> Callable[[tf.Tensor], tf.Tensor]:
    graph = folded(Graph.of(model), precision, kept)
    return lambda features: tf.cast(graph.run(features), tf.float32)


def folded(graph: Graph, precision: str = "float32", kept: KeptKernels | None = None) -> Graph:
    """The graph in inference mode, with each batch norm folded into the convolution before it.

    Under a mixed `precision`, convolutions and the plain layers between them compute in 16 bits, and all
    else in float32. Its frozen convolutions are added to `kept`.
    """
    readers = collections.defaultdict(list)
    for step in graph.steps:
        for value in step.inputs:
            readers[value].append(step)
    steps, absorbed, dtype = [], set(), precision.removeprefix("mixed_")
    for step in graph.steps:
        following = readers[step.outputs[0]]
        if len(following) == 1 and can_fold(step.operation, following[0].operation):
            operation = Convolution(step.operation, following[0].operation, dtype)
            if kept:
                kept.add(operation, step.inputs[0].shape)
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
    if is_plain_convolution(operation):
        return Convolution(operation, None, dtype)
    if isinstance(operation, keras.Layer):
        return operation  # It casts its inputs back to float32.
    return lambda *args, **kwargs: operation(*keras.tree.map_structure(_widened, args), **kwargs)


def _widened(value: Any) -> Any:
    return tf.cast(value, tf.float32) if tf.is_tensor(value) and value.dtype.is_floating else value
