"""Copies of layers, for training that must leave the originals alone."""

from typing import Any

import keras

from dcam.errors import DcamError, brief
from dcam.models.graph import Graph, Step, Value
from dcam.models.keras_internals import inner_layers


def copy_graph(graph: Graph, mark: str = "") -> Graph:
    """The graph with new layers, trainable and in float32, that hold the same weights.

    Each layer is rebuilt as a safe-mode load would, so a model that could not be opened again is refused now.
    """
    copies: dict[int, Any] = {}
    for number, step in enumerate(graph.steps):
        if id(step.operation) not in copies:
            copies[id(step.operation)] = _rebuild(step.operation, f"{mark}{number}", step.outputs[0])
    steps = tuple(Step(copies[id(step.operation)], step.arguments, step.outputs) for step in graph.steps)
    copied = Graph(steps, graph.input, graph.output)
    copied.to_model("copy")  # Builds the layers.
    copy_weights(graph, copied)
    return copied


def copy_weights(graph: Graph, copied: Graph) -> None:
    for step, twin in zip(graph.steps, copied.steps, strict=True):
        if getattr(step.operation, "weights", None):
            # `weights` lists trainable ones first, so a frozen original and its copy differ in that order.
            layers = zip(inner_layers(step.operation), inner_layers(twin.operation), strict=True)
            for source, target in layers:
                store: dict[str, Any] = {}
                source.save_own_variables(store)
                target.load_own_variables(store)


def _rebuild(operation: Any, suffix: str, output: Value) -> Any:
    try:
        description = keras.saving.serialize_keras_object(operation)
        changes = {"name": f"{operation.name}.{suffix}"}  # Nested models may have used a name twice.
        if isinstance(operation, keras.Layer):
            changes.update(dtype="float32", trainable=True)  # type: ignore[call-overload]
        description["config"].update({k: v for k, v in changes.items() if k in description["config"]})
        return keras.saving.deserialize_keras_object(description, safe_mode=True)
    except Exception as error:  # A custom layer's own code can fail in any way.
        raise DcamError(
            f"layer {output.name!r} could not be loaded again in Keras' safe mode. Replace a Lambda with "
            "Keras layers, and register a custom layer with keras.saving.register_keras_serializable "
            f"({brief(error)})"
        ) from error
