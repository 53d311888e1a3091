"""A Keras model as one flat list of calls, which can be cut anywhere and run in parts.

Keras cannot make a sub-model that starts or ends inside a nested model. This reads the model's nodes, and
changes nothing in it.
"""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import keras

from dcam.errors import DcamError, brief
from dcam.graph.keras_internals import functional_form, nodes_in_order, overrides_call


@dataclasses.dataclass(eq=False)
class Value:
    """A tensor in a graph, named by its layer's path, such as `resnet50/conv5_block3_out`."""

    name: str
    shape: tuple[Any, ...]
    dtype: str

    @property
    def has_positions(self) -> bool:
        """Whether it has axes beside batch and channels. `follow_grid` tells if they are the picture's."""
        return len(self.shape) in (3, 4) and set(self.shape[1:-1]) != {1}


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """One call of a layer or operation. `arguments` is `(args, kwargs)`, with a `Value` for each tensor."""

    operation: Any
    arguments: Any
    outputs: tuple[Value, ...]

    @property
    def inputs(self) -> list[Value]:
        return [leaf for leaf in keras.tree.flatten(self.arguments) if isinstance(leaf, Value)]

    @property
    def kernels(self) -> list[keras.Variable]:
        """The weights that mix channels or positions, as those of a convolution or a dense layer do."""
        weights = getattr(self.operation, "weights", ())
        return [each for each in weights if each.ndim > 1 and each.name not in ("bias", "embeddings")]

    @property
    def last_function(self) -> str:
        """The name of the layer's activation or, if it has none, of its own class, in lower case."""
        activation = getattr(self.operation, "activation", None)
        return getattr(activation, "__name__", type(self.operation).__name__).lower()

    def run(self, known: dict[Value, Any]) -> None:
        """Takes its inputs from `known`, and adds its outputs."""
        args, kwargs = _substitute(self.arguments, Value, known.__getitem__)
        known.update(zip(self.outputs, keras.tree.flatten(self.operation(*args, **kwargs)), strict=True))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Steps in an order in which they can run, from an input to one output."""

    steps: tuple[Step, ...]
    input: Value
    output: Value
    extras: tuple[Value, ...] = ()
    """The model's inputs beside the image. `run` must find them in `known`."""

    @classmethod
    def of(cls, model: keras.Model) -> "Graph":
        """Flattens a functional model with one input and one output."""
        start = Value("input", tuple(model.inputs[0].shape), model.inputs[0].dtype)
        steps, (end,) = flattened(model, start)
        return cls(steps, start, end)

    def up_to(self, value: Value) -> "Graph":
        needed, steps = {value}, []
        for step in reversed(self.steps):
            if needed.intersection(step.outputs):
                steps.append(step)
                needed.update(step.inputs)
        return Graph(tuple(reversed(steps)), self.input, value, self.extras)

    def after(self, value: Value) -> "Graph":
        """The steps that remain once `value` is known. If it is a separator, it is their only input."""
        done = set(self.up_to(value).steps)
        return Graph(tuple(step for step in self.steps if step not in done), value, self.output)

    def then(self, function: Callable[[Any], Any]) -> "Graph":
        """This graph, followed by a function that is written with Keras layers and operations."""
        start = keras.Input(self.output.shape[1:], dtype=self.output.dtype)
        steps, (end,) = flattened(keras.Model(start, function(start)), self.output)
        return dataclasses.replace(self, steps=(*self.steps, *steps), output=end)

    def with_each_step(self, change: Callable[[Step], Step]) -> "Graph":
        """The same wiring, with what `change` makes of each step."""
        return dataclasses.replace(self, steps=tuple(map(change, self.steps)))

    def with_shapes(self, shapes: Mapping[Value, tuple[Any, ...]]) -> tuple["Graph", dict[Value, Value]]:
        """The same calls on inputs of other shapes, and the new value for each of this graph's."""
        new = {old: Value(old.name, shape, old.dtype) for old, shape in shapes.items()}
        steps = []
        for step in self.steps:
            steps.append(
                _step(
                    step.operation, _substitute(step.arguments, Value, new.__getitem__), step.outputs[0].name
                )
            )
            new.update(zip(step.outputs, steps[-1].outputs, strict=True))
        extras = tuple(new[each] for each in self.extras)
        return Graph(tuple(steps), new[self.input], new[self.output], extras), new

    def downstream(self, value: Value) -> list[Step]:
        """The steps that depend on `value`."""
        reached, steps = {value}, []
        for step in self.steps:
            if reached.intersection(step.inputs):
                steps.append(step)
                reached.update(step.outputs)
        return steps

    def values(self) -> list[Value]:
        return [value for step in self.steps for value in step.outputs]

    def separators(self) -> list[Value]:
        """The values that every path from input to output goes through, in order, the input first."""
        last_use = {value: index for index, step in enumerate(self.steps) for value in step.inputs}
        last_use[self.output] = len(self.steps)
        live, found = {self.input}, [self.input]
        for index, step in enumerate(self.steps):
            if self.extras and live.isdisjoint(step.inputs):
                continue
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
            step.run(known)
        return known[self.output]

    def to_model(self, name: str) -> keras.Model:
        """A functional model of float32 inputs that shares the graph's layers."""
        start = keras.Input(self.input.shape[1:], name=f"{name}_input")
        end = self.run(start) if self.steps else keras.layers.Identity()(start)
        return keras.Model(start, end, name=name)


def flattened(model: keras.Model, inputs: Any) -> tuple[tuple[Step, ...], list[Value]]:
    """The model's steps and outputs. `inputs` has a `Value` for each tensor that the model is called with."""
    steps: list[Step] = []
    outputs = _flatten(model, inputs, "", steps)
    return tuple(steps), outputs


def _substitute(structure: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    return keras.tree.map_structure(lambda leaf: replace(leaf) if isinstance(leaf, kind) else leaf, structure)


def _first_argument(arguments: Any) -> Any:
    args, kwargs = arguments
    return args[0] if args else next(iter(kwargs.values()))


def _spec(value: Value) -> keras.KerasTensor:
    return keras.KerasTensor(value.shape, value.dtype)


def _step(operation: Any, arguments: Any, path: str) -> Step:
    args, kwargs = _substitute(arguments, Value, _spec)
    specs = keras.tree.flatten(operation.compute_output_spec(*args, **kwargs))
    return Step(operation, arguments, tuple(Value(path, tuple(spec.shape), spec.dtype) for spec in specs))


def _traced(model: keras.Model, inputs: Any) -> keras.Function:
    """The nodes of a subclassed model, found by calling it on symbolic tensors."""
    starts = _substitute(inputs, Value, lambda value: keras.Input(value.shape[1:], dtype=value.dtype))
    inference = {"training": False} if "training" in inspect.signature(model.call).parameters else {}
    try:
        return keras.Function(starts, model.call(starts, **inference))
    except Exception as error:  # The user's own `call` can fail in any way.
        raise DcamError(
            f"cannot follow the layers of model {model.name!r}; its call() must use only Keras layers and "
            f"keras.ops ({brief(error)})"
        ) from error


def _flatten(model: keras.Model, inputs: Any, prefix: str, steps: list[Step]) -> list[Value]:
    """Appends the model's calls to `steps`, and returns its outputs."""
    function = None if overrides_call(model) else functional_form(model)
    function = function or _traced(model, inputs)
    given = [leaf for leaf in keras.tree.flatten(inputs) if isinstance(leaf, Value)]
    values = {id(tensor): value for tensor, value in zip(function.inputs, given, strict=True)}
    for node in nodes_in_order(function):
        if node.is_input or not node.operation or id(node.outputs[0]) in values:
            continue
        operation, path = node.operation, prefix + node.operation.name
        kwargs = dict(node.arguments.kwargs)
        # Keras' augmentation layers default to training=True, so inference must be asked for.
        if "training" in list(inspect.signature(operation.call).parameters)[len(node.arguments.args) :]:
            kwargs["training"] = False
        arguments = _substitute((node.arguments.args, kwargs), keras.KerasTensor, lambda t: values[id(t)])
        if isinstance(operation, keras.Model):
            outputs = _flatten(operation, _first_argument(arguments), f"{path}/", steps)
        else:
            # A nested backbone may leave its size open, so the node's own shapes will not do.
            steps.append(_step(operation, arguments, path))
            outputs = list(steps[-1].outputs)
        values.update(zip(map(id, node.outputs), outputs, strict=True))
    return [values[id(tensor)] for tensor in function.outputs]
