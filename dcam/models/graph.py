"""A Keras model as one flat list of calls, which can be cut anywhere and run in parts.

Keras cannot make a sub-model that starts or ends inside a nested model. This reads the model's nodes, and
changes nothing in it.
"""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import keras

from dcam.errors import DcamError, brief
from dcam.models.keras_internals import functional_form, nodes_in_order


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph, named by its layer's path, such as `resnet50/conv5_block3_out`."""

    name: str
    shape: tuple[Any, ...]
    dtype: str

    @property
    def is_spatial(self) -> bool:
        return len(self.shape) == 4 and self.shape[1:3] != (1, 1)


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """One call of a layer or operation. `arguments` is `(args, kwargs)`, with a `Value` for each tensor."""

    operation: Any
    arguments: Any
    outputs: tuple[Value, ...]

    @property
    def inputs(self) -> list[Value]:
        return [leaf for leaf in keras.tree.flatten(self.arguments) if isinstance(leaf, Value)]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Steps in an order in which they can run, from one input to one output."""

    steps: tuple[Step, ...]
    input: Value
    output: Value

    @classmethod
    def of(cls, model: keras.Model, shape: Sequence[int | None] | None = None) -> "Graph":
        """Flattens `model`, for inputs of `shape` (without the batch; by default the model's own)."""
        own = input_shape(model)
        dtype = functional_form(model).inputs[0].dtype if own else "float32"
        start = Value("input", (None, *(shape or own or ())), dtype)
        steps: list[Step] = []
        ends = _flatten(model, [start], "", steps)
        if len(ends) != 1:
            raise DcamError(f"model {model.name!r} has {len(ends)} outputs; a classifier has one, the scores")
        return cls(tuple(steps), start, ends[0])

    def up_to(self, value: Value) -> "Graph":
        needed, steps = {value}, []
        for step in reversed(self.steps):
            if needed.intersection(step.outputs):
                steps.append(step)
                needed.update(step.inputs)
        return Graph(tuple(reversed(steps)), self.input, value)

    def after(self, value: Value) -> "Graph":
        """The steps that remain once `value` is known. If it is a separator, it is their only input."""
        done = set(self.up_to(value).steps)
        return Graph(tuple(step for step in self.steps if step not in done), value, self.output)

    def values(self) -> list[Value]:
        return [value for step in self.steps for value in step.outputs]

    def separators(self) -> list[Value]:
        """The values that every path from input to output goes through, in order, the input first."""
        last_use = {value: index for index, step in enumerate(self.steps) for value in step.inputs}
        last_use[self.output] = len(self.steps)
        live, found = {self.input}, [self.input]
        for index, step in enumerate(self.steps):
            live = {value for value in live.union(step.outputs) if last_use.get(value, -1) > index}
            if len(live) == 1:
                found.extend(live)
        return found

    def named(self, name: str) -> list[Value]:
        """The outputs of the layers with this name or path. A nested model's name means its output."""
        values = self.values()
        exact = [value for value in values if value.name == name]
        inside = [value for value in values if f"/{name}/" in f"/{value.name}"]
        return exact or [value for value in values if value.name.endswith(f"/{name}")] or inside[-1:]

    def run(self, tensor: Any, known: dict[Value, Any] | None = None) -> Any:
        """Runs on a real or symbolic tensor. `known` holds earlier parts' values, and gains this one's."""
        known = {} if known is None else known
        known[self.input] = tensor
        for step in self.steps:
            args, kwargs = _substitute(step.arguments, Value, known.__getitem__)
            known.update(zip(step.outputs, keras.tree.flatten(step.operation(*args, **kwargs)), strict=True))
        return known[self.output]

    def to_model(self, name: str) -> keras.Model:
        """A functional model of float32 inputs that shares the graph's layers."""
        start = keras.Input(self.input.shape[1:], name=f"{name}_input")
        end = self.run(start) if self.steps else keras.layers.Identity()(start)
        return keras.Model(start, end, name=name)


def input_shape(model: keras.Model) -> tuple[int | None, ...] | None:
    """Without the batch. None if the model does not say, as a subclassed one need not."""
    inputs = getattr(functional_form(model), "inputs", None)
    if inputs is not None and len(inputs) != 1:
        raise DcamError(f"model {model.name!r} has {len(inputs)} inputs; a classifier has one, the image")
    return tuple(inputs[0].shape[1:]) if inputs else None


def _substitute(structure: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    return keras.tree.map_structure(lambda leaf: replace(leaf) if isinstance(leaf, kind) else leaf, structure)


def _spec(value: Value) -> keras.KerasTensor:
    return keras.KerasTensor(value.shape, value.dtype)


def _traced(model: keras.Model, inputs: list[Value]) -> keras.Function:
    """The nodes of a subclassed model, found by calling it on symbolic tensors."""
    starts = [keras.Input(value.shape[1:], dtype=value.dtype) for value in inputs]
    try:
        return keras.Function(starts, model.call(starts[0] if len(starts) == 1 else starts))
    except Exception as error:  # The user's own `call` can fail in any way.
        raise DcamError(
            f"cannot follow the layers of model {model.name!r}; its call() must use only Keras layers and "
            f"keras.ops ({brief(error)})"
        ) from error


def _flatten(model: keras.Model, inputs: list[Value], prefix: str, steps: list[Step]) -> list[Value]:
    """Appends the model's calls to `steps`, and returns its outputs."""
    function = functional_form(model) or _traced(model, inputs)
    values = {id(tensor): value for tensor, value in zip(function.inputs, inputs, strict=True)}
    for node in nodes_in_order(function):
        if node.is_input or not node.operation or id(node.outputs[0]) in values:
            continue
        operation, path = node.operation, prefix + node.operation.name
        kwargs = dict(node.arguments.kwargs)
        # Keras' augmentation layers default to training=True, so inference must be asked for.
        if "training" in inspect.signature(operation.call).parameters and len(node.arguments.args) == 1:
            kwargs["training"] = False
        arguments = _substitute((node.arguments.args, kwargs), keras.KerasTensor, lambda t: values[id(t)])
        if isinstance(operation, keras.Model):
            outputs = _flatten(operation, Step(operation, arguments, ()).inputs, f"{path}/", steps)
        else:
            # A nested backbone may leave its size open, so the node's own shapes will not do.
            args, kwargs = _substitute(arguments, Value, _spec)
            specs = keras.tree.flatten(operation.compute_output_spec(*args, **kwargs))
            outputs = [Value(path, tuple(spec.shape), spec.dtype) for spec in specs]
            steps.append(Step(operation, arguments, tuple(outputs)))
        values.update(zip(map(id, node.outputs), outputs, strict=True))
    return [values[id(tensor)] for tensor in function.outputs]
