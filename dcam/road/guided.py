"""Guided Backprop's view of a model, in which no negative gradient passes a ReLU. No layer is changed."""

import dataclasses
import functools
from typing import Any

import tensorflow as tf

from dcam.errors import DcamError
from dcam.graph.graph import Graph, Step
from dcam.graph.keras_internals import inner_layers, is_stock

_OVERRIDES = {"Relu": "DcamGuidedRelu", "Relu6": "DcamGuidedRelu6"}


@tf.RegisterGradient("DcamGuidedRelu")
def _guided_relu(operation: tf.Operation, gradient: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.ReluGrad(gradients=tf.nn.relu(gradient), features=operation.outputs[0])


@tf.RegisterGradient("DcamGuidedRelu6")
def _guided_relu6(operation: tf.Operation, gradient: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.Relu6Grad(gradients=tf.nn.relu(gradient), features=operation.outputs[0])


def guided(graph: Graph) -> Graph:
    """Differentiate the result with `tf.gradients`, inside a `tf.function`."""
    if not has_relu(graph):
        raise DcamError("the model has no ReLU, so Guided Backprop (the gb methods) is not defined for it")
    steps = (
        dataclasses.replace(step, operation=functools.partial(_run_guided, step.operation))
        if _may_hold_relu(step)
        else step
        for step in graph.steps
    )
    return dataclasses.replace(graph, steps=tuple(steps))


def has_relu(graph: Graph) -> bool:
    """Traces the layers that may hold one, since a custom layer can apply a ReLU in any way."""
    found = False
    for step in filter(_may_hold_relu, graph.steps):
        traced = _traced(step).as_graph_def()
        if any(node.op in _OVERRIDES for inner in traced.library.function for node in inner.node_def):
            raise DcamError(
                f"layer {step.outputs[0].name!r} runs ReLUs inside a tf.function or SavedModel, where Guided "
                "Backprop (the gb methods) cannot reach them"
            )
        found |= any(node.op in _OVERRIDES for node in traced.node)
    return found


def _may_hold_relu(step: Step) -> bool:
    """Of Keras' own layers only some count: hard_swish, for one, is computed with a ReLU but is none."""
    operation = step.operation
    kind = type(operation).__name__
    name = step.last_function
    if name in ("relu", "relu6"):
        return not getattr(operation, "negative_slope", False)
    is_wrapper = kind in ("Lambda", "TFSMLayer") or (step.kernels and len(inner_layers(operation)) > 1)
    return bool(is_wrapper) or not is_stock(type(operation)) or name == "<lambda>"


def _traced(step: Step) -> tf.Graph:
    def run(*tensors: tf.Tensor) -> Any:
        step.run(known := dict(zip(step.inputs, tensors, strict=True)))
        return known[step.outputs[0]]

    specs = (tf.TensorSpec(value.shape, value.dtype) for value in step.inputs)
    return tf.function(run, autograph=False).get_concrete_function(*specs).graph


def _run_guided(operation: Any, *args: Any, **kwargs: Any) -> Any:
    with tf.compat.v1.get_default_graph().gradient_override_map(_OVERRIDES):
        return operation(*args, **kwargs)
