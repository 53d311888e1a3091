"""A trunk or tail as training runs it, with less work. Saved models are not affected."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from dcam.graph.graph import Graph, Step, Value
from dcam.kernels.convolution import Convolution, KeptKernels, can_fold, is_plain_convolution
from dcam.layers import InputScaling
from dcam.layers.precision import needs_float32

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
    model: keras.Model | Graph, precision: str = "float32", kept: KeptKernels | None = None
) -> Callable[[tf.Tensor], tf.Tensor]:
    graph = folded(model if isinstance(model, Graph) else Graph.of(model), precision, kept)
    return lambda features: tf.cast(graph.run(features), tf.float32)


def folded(graph: Graph, precision: str = "float32", kept: KeptKernels | None = None) -> Graph:
    """The graph in inference mode, with each batch norm folded into the convolution before it.

    Under a mixed `precision`, convolutions and the plain layers between them compute in 16 bits, and all
    else in float32. Its frozen convolutions are added to `kept`.
    """
    readers = _readers(graph.steps)
    steps, absorbed, dtype = [], set(), precision.removeprefix("mixed_")
    for step in graph.steps:
        following, operation, outputs = readers[step.outputs[0]], step.operation, step.outputs
        if step in absorbed:
            continue
        if len(following) == 1 and can_fold(operation, following[0].operation):
            operation, outputs = Convolution(operation, following[0].operation, dtype), following[0].outputs
            absorbed.add(following[0])
        else:
            operation = _alone(operation, dtype)
        steps.append(Step(operation, step.arguments, outputs))
    steps = _pooling_last(steps)
    for step in steps:
        if kept and isinstance(step.operation, Convolution):
            kept.add(step.operation, step.inputs[0].shape)
    return dataclasses.replace(graph, steps=tuple(steps))


def _readers(steps: Sequence[Step]) -> dict[Value, list[Step]]:
    readers = collections.defaultdict(list)
    for step in steps:
        for value in step.inputs:
            readers[value].append(step)
    return readers


def _pooling_last(steps: list[Step]) -> list[Step]:
    """Inception's branches that average and then narrow give the same the other way round, for less work."""
    readers, makers = _readers(steps), {step.outputs[0]: step for step in steps}
    changed: dict[Step, Step | None] = {}
    for step in (each for each in steps if isinstance(each.operation, Convolution)):
        before: list[Step] = []
        source = step.inputs[0]
        while len(readers[source]) == 1 and source in makers and _averages(makers[source].operation):
            before.insert(0, makers[source])
            source = before[0].inputs[0]
        # Outside a branch, the pool's output may be the end of a block, which callers look up.
        if before and len(readers[source]) > 1 and step.operation.only_narrows(source.shape[-1]):
            step.operation.pooling = [each.operation for each in before]
            changed |= {**dict.fromkeys(before), step: Step(step.operation, ((source,), {}), step.outputs)}
    return [new for step in steps if (new := changed.get(step, step))]


def _averages(operation: Any) -> bool:
    """Whether it pads or averages each channel, and keeps every position."""
    kinds = (keras.layers.ZeroPadding2D, keras.layers.AveragePooling2D)
    is_dense = getattr(operation, "strides", (1, 1)) == (1, 1)
    return type(operation) in kinds and is_dense and operation.data_format == "channels_last"


def _alone(operation: Any, dtype: str) -> Any:
    """What runs in the operation's place. The layer is left as it is, so the saved model stays float32."""
    if isinstance(operation, keras.Layer) and needs_float32(operation.name):
        return operation
    if is_plain_convolution(operation):
        return Convolution(operation, None, dtype)
    if isinstance(operation, InputScaling):
        return lambda images, **_: operation.by_rows(tf.cast(images, tf.float32))
    if dtype == "float32":
        return operation
    if type(operation) in _WEIGHTLESS:
        return type(operation).from_config({**operation.get_config(), "dtype": dtype})
    if isinstance(operation, keras.Layer):
        return operation  # It casts its inputs back to float32.
    return lambda *args, **kwargs: operation(*keras.tree.map_structure(_widened, args), **kwargs)


def _widened(value: Any) -> Any:
    return tf.cast(value, tf.float32) if tf.is_tensor(value) and value.dtype.is_floating else value
