"""Copies of layers, for training that must leave the originals alone."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.errors import DcamError, brief
from dcam.graph.graph import Graph, Step, Value
from dcam.graph.keras_internals import inner_layers
from dcam.graph.samples import Samples, agree


def copy_graph(graph: Graph, mark: str = "", is_checked: bool = False) -> Graph:
    """The graph with new layers, trainable and in float32, that hold the same weights.

    Each layer is rebuilt as a safe-mode load would, so a model that could not be opened again is refused now.
    With `is_checked`, so is a layer whose copy answers otherwise, as when its config is incomplete.
    """
    copies: dict[int, Any] = {}
    for number, step in enumerate(graph.steps):
        if id(step.operation) not in copies:
            copies[id(step.operation)] = _rebuild(step.operation, f"{mark}{number}", step.outputs[0])
    steps = tuple(Step(copies[id(step.operation)], step.arguments, step.outputs) for step in graph.steps)
    copied = Graph(steps, graph.input, graph.output)
    copied.to_model("copy")  # Builds the layers.
    copy_weights(graph, copied)
    if is_checked:
        _require_same_answers(graph, copied)
    return copied


def _require_same_answers(graph: Graph, copied: Graph) -> None:
    """Each copy gets the original's inputs, so that a 16-bit or quantised model's rounding cannot add up."""
    samples = Samples(graph)
    for step, twin in zip(graph.steps, copied.steps, strict=True):
        ours = samples.with_changes([twin], {})
        for value in step.outputs:
            is_exact = value.dtype == "float32" and not getattr(step.operation, "quantization_mode", None)
            is_finite = np.isfinite(tf.cast(samples[value], tf.float32)).all()
            if is_finite and not agree(ours[value], samples[value], 1e-3 if is_exact else 0.1):
                raise DcamError(
                    f"a copy of layer {value.name!r} does not answer as the layer does; its get_config must "
                    "return all of its arguments, and it may keep no state outside its weights"
                )


def copy_weights(graph: Graph, copied: Graph) -> None:
    for step, twin in zip(graph.steps, copied.steps, strict=True):
        if getattr(step.operation, "weights", None):
            # `weights` lists trainable ones first, so a frozen original and its copy differ in that order.
            layers = zip(inner_layers(step.operation), inner_layers(twin.operation), strict=True)
            for source, target in layers:
                if source.quantization_mode and not target.quantization_mode:
                    _dequantise(source, target)
                    continue
                store: dict[str, Any] = {}
                source.save_own_variables(store)
                target.load_own_variables(store)


def _dequantise(source: keras.Layer, target: keras.Layer) -> None:
    """Gives a float32 layer the weights that an int8 dense layer stands for."""
    if source.quantization_mode != "int8" or not hasattr(source, "kernel_scale"):
        raise DcamError(f"layer {source.name!r} is quantised; only int8 dense layers can be trained further")
    target.kernel.assign(tf.cast(source.kernel, tf.float32) / source.kernel_scale)
    if source.bias is not None:
        target.bias.assign(source.bias)


def _rebuild(operation: Any, suffix: str, output: Value) -> Any:
    try:
        description = keras.saving.serialize_keras_object(operation)
        changes = {"name": f"{operation.name}.{suffix}"}  # Nested models may have used a name twice.
        if isinstance(operation, keras.Layer):
            changes.update(dtype="float32", trainable=True, quantization_config=None)  # type: ignore[call-overload]
        description["config"].update({k: v for k, v in changes.items() if k in description["config"]})
        return keras.saving.deserialize_keras_object(description, safe_mode=True)
    except Exception as error:  # A custom layer's own code can fail in any way.
        raise DcamError(
            f"layer {output.name!r} could not be loaded again in Keras' safe mode. Replace a Lambda with "
            "Keras layers, and register a custom layer with keras.saving.register_keras_serializable "
            f"({brief(error)})"
        ) from error
