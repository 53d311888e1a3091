"""Finding the logits and the map's layer in someone else's Keras classifier."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from dcam.errors import DcamError, brief, some
from dcam.models.graph import Graph, Step, Value

_SQUASHING = {"softmax": "softmax", "logsoftmax": "softmax", "log_softmax": "softmax", "sigmoid": "sigmoid"}
# These may follow the last activation and leave its values as they are.
_HARMLESS = {"Activation", "Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze"}


class Classifier:
    """A view of a model that ends in logits. The model itself is not touched.

    Attributes:
        graph: from the image to (N, classes) logits. A single unit counts as two classes.
        activation: what the model applies to them: `softmax`, `sigmoid`, or None if it returns them.
    """

    def __init__(self, model: keras.Model, shape: Sequence[int | None]) -> None:
        if not model.built:
            raise DcamError(f"model {model.name!r} is not built; call it on a batch, or load its weights")
        require_finite(model, f"model {model.name!r}")
        try:
            self.graph = Graph.of(model, shape)
        except DcamError:
            raise
        except ValueError as error:
            raise DcamError(
                f"model {model.name!r} does not take images of shape {tuple(shape)}: {brief(error)}"
            ) from error
        scores = self.graph.output.shape[1:]
        if np.prod(scores) != max(scores, default=1):
            raise DcamError(
                f"model {model.name!r} is not a classifier: its output has shape {(None, *scores)}"
            )
        self._candidates = [value for value in self.graph.values() if value.is_spatial]
        if not self._candidates:
            raise DcamError(f"model {model.name!r} has no layer with a spatial output to make a map from")
        self.activation: str | None = None
        self._twins: list[tuple[keras.Layer, keras.Layer]] = []
        self._remove_activation()
        units = int(np.prod(scores))
        if len(scores) != 1:
            self._append(keras.layers.Reshape((units,)), units)
        if units == 1:
            # softmax([-z/2, z/2]) is [1 - sigmoid(z), sigmoid(z)].
            self._append(keras.layers.Rescaling([-0.5, 0.5], dtype="float32"), 2)
            self.activation = "softmax"
        elif self.activation is None and self._returns_probabilities():
            self._append(keras.layers.Rescaling(1.0, 1e-30, dtype="float32"), units)
            self._append(keras.layers.Activation(keras.ops.log, dtype="float32"), units)
            self.activation = "softmax"
        self.class_count = max(units, 2)

    def _append(self, layer: keras.Layer, units: int) -> None:
        step = Step(layer, ((self.graph.output,), {}), (Value(layer.name, (None, units), "float32"),))
        self.graph = Graph((*self.graph.steps, step), self.graph.input, step.outputs[0])

    def _remove_activation(self) -> None:
        """Probabilities saturate, so the logits cannot be had back from them."""
        steps = list(self.graph.steps)
        for index, step in reversed(list(enumerate(steps))):
            operation, kind = step.operation, type(step.operation).__name__
            name = getattr(getattr(operation, "activation", None), "__name__", kind).lower()
            if name in _SQUASHING:
                self.activation = _SQUASHING[name]
                bare: Any = keras.layers.Identity()
                if getattr(operation, "weights", None):
                    config = {**operation.get_config(), "activation": None, "dtype": "float32"}
                    bare = type(operation).from_config(config)
                    bare.build(step.inputs[0].shape)
                    self._twins.append((bare, operation))
                    self.synchronise()
                steps[index] = Step(bare, ((step.inputs[0],), {}), step.outputs)
                self.graph = dataclasses.replace(self.graph, steps=tuple(steps))
                return
            if kind not in _HARMLESS or name not in (kind.lower(), "linear"):
                return

    def synchronise(self) -> None:
        """Brings our copy of the last layer up to date with the model, which may have trained since."""
        for twin, original in self._twins:
            for ours, theirs in zip(twin.weights, original.weights, strict=True):
                ours.assign(keras.ops.cast(theirs, ours.dtype))

    def _returns_probabilities(self) -> bool:
        """A softmax may hide in a custom layer, or before an average."""
        start = self.graph.input
        probe = np.random.default_rng(0).uniform(0, 2, (2, *start.shape[1:])).astype(start.dtype)
        scores = np.asarray(self.graph.run(keras.ops.convert_to_tensor(probe)), np.float32)
        return bool(scores.min() >= 0 and np.allclose(scores.sum(axis=1), 1, atol=2e-3))

    def spatial_value(self, layer: str | keras.Layer | None, argument: str = "layer") -> Value:
        """The output of `layer`; by default, the last spatial tensor before the head."""
        if layer is None:
            return self._candidates[-1]
        name = str(getattr(layer, "name", layer))
        found = self.graph.named(name)
        if isinstance(layer, keras.Layer) and not isinstance(layer, keras.Model):
            found = [step.outputs[0] for step in self.graph.steps if step.operation is layer]
        if len({value.name for value in found}) > 1:
            raise DcamError(f"{argument} {name!r} is ambiguous; choose from {some(v.name for v in found)}")
        if not found or found[-1] not in self._candidates:
            cause = "has no spatial output" if found else "is not on the path from the image to the scores"
            raise DcamError(f"{argument} {name!r} {cause}; {list_candidates(self._candidates)}")
        return found[-1]


def require_finite(model: keras.Model, name: str) -> None:
    """A ReLU or a maximum can swallow a NaN, so the outputs need not show one."""
    for variable in model.weights:
        if "float" in variable.dtype and not np.isfinite(variable.numpy()).all():
            raise DcamError(
                f"{name}: its weight {variable.path} holds NaN or infinity; did training diverge?"
            )


def list_candidates(values: Sequence[Value]) -> str:
    return f"the candidates, last first, are {some(dict.fromkeys(v.name for v in reversed(values)), 24)}"
