"""Choosing the layer that a map is made from, and refusing one whose map would mislead."""

import dataclasses
import warnings
from collections.abc import Iterable
from typing import TypeAlias

import keras
import numpy as np
import tensorflow as tf

from dcam.errors import DcamError, some
from dcam.graph.graph import Graph, Step, Value
from dcam.graph.grid import Grid
from dcam.graph.grid_following import follow_grid
from dcam.graph.keras_internals import is_stock
from dcam.graph.samples import Samples

Named: TypeAlias = str | keras.Layer | Value


@dataclasses.dataclass(frozen=True)
class MappedLayer:
    """A layer's output, and how it lies over the picture."""

    value: Value
    grid: Grid

    def __str__(self) -> str:
        rows, columns = self.grid.upright_size
        return f"{self.value.name} ({rows}×{columns} {'tokens' if self.grid.tokens else 'cells'})"


class LayerFinder:
    """Knows which of a classifier's tensors are grids. It holds large samples, so do not keep it."""

    def __init__(self, graph: Graph, model_name: str) -> None:
        self._graph, self._model_name, self._samples = graph, model_name, Samples(graph)
        self.grids = follow_grid(graph, self._samples)
        self._on_every_path = graph.separators()
        self.separators = [value for value in self._on_every_path if value in self.grids]
        self.normalised = {
            step.outputs[0]: step.inputs[0]
            for step in graph.steps
            if isinstance(step.operation, keras.layers.LayerNormalization | keras.layers.RMSNormalization)
            and len(step.outputs[0].shape) == 3
            and step.inputs[0] in self.separators
            and step.outputs[0] in self.grids
        }
        """The output of each normalisation that starts a transformer's block, and the tokens it takes."""
        learned: set[Value] = set()
        for step in graph.steps:
            if step.kernels or learned.intersection(step.inputs):
                learned.update(step.outputs)
        padded = {step.outputs[0] for step in graph.steps if step.last_function in ("zeropadding2d", "pad")}
        self.learned = [value for value in self.grids if value in learned and value not in padded]
        """The grids of learned features, in order. A padding layer's rim is no part of the picture."""

    def choose(self, layer: Named | None, argument: str = "layer", needs_head: bool = True) -> MappedLayer:
        """The named layer or the default one. With `needs_head`, the scores must depend on its cells."""
        value = self._default(argument) if layer is None else self.named(layer, argument)
        if value not in self.grids:
            raise DcamError(f"{argument} {value.name!r} is no grid over the picture; {self.candidates()}")
        if needs_head and (cause := self.unheard(value)):
            raise DcamError(f"{argument} {value.name!r} has no map, because {cause}; {self.candidates()}")
        return MappedLayer(value, self.grids[value])

    def named(self, layer: Named, argument: str) -> Value:
        if isinstance(layer, Value):
            return layer
        name = str(getattr(layer, "name", layer))
        found = self._graph.named(name)
        if isinstance(layer, keras.Layer) and not isinstance(layer, keras.Model):
            found = [step.outputs[0] for step in self._graph.steps if step.operation is layer]
        if len({value.name for value in found}) > 1:
            raise DcamError(f"{argument} {name!r} is ambiguous; choose from {some(v.name for v in found)}")
        if not found:
            cause = "is not on the path from the image to the scores"
            raise DcamError(f"{argument} {name!r} {cause}; {self.candidates()}")
        grids = [value for value in found if value in self.grids]
        if len(grids) > 1 and grids[-1] not in self.separators:
            warnings.warn(
                f"{argument} {name!r} runs {len(grids)} times; its last run is mapped", stacklevel=2
            )
        return (grids or found)[-1]

    def candidates(self, values: Iterable[Value] | None = None) -> str:
        values = [
            value for value in (self.grids if values is None else values) if value is not self._graph.input
        ]
        names = dict.fromkeys(value.name for value in reversed(values))
        return f"the candidates, last first, are {some(names, 24)}" if names else "no other layer will do"

    def _default(self, argument: str) -> Value:
        """The last grid of learned features that the scores depend on."""
        if not (grids := self.learned):
            raise DcamError(
                f"model {self._model_name!r} has no layer with a spatial output to make a map from: no "
                "learned features lie in a grid over the picture. A SavedModel or custom layer may hide them"
            )
        value = grids[-1]
        if self.grids[value].tokens and self.unheard(value):
            # A class token hears the patches only through attention, so the map comes from before the last.
            earlier = [each for each in grids if each in self.separators] or grids
            value = next((each for each in reversed(earlier) if not self.unheard(each)), value)
            # A few background tokens are far larger than the rest, and would fill an unnormalised map.
            value = next((each for each, raw in self.normalised.items() if raw is value), value)
        elif value not in self.separators:
            warnings.warn(
                f"the map is of {value.name!r}, but other paths through the model pass that layer by, so it "
                f"shows only part of the evidence. To map another, give it as {argument}",
                stacklevel=2,
            )
        if hiding := next(filter(self._hides_a_grid, self._graph.downstream(value)), None):
            warnings.warn(
                f"the map is of {value.name!r}, and not of a later layer, because dcam finds no grid over "
                f"the picture in {hiding.outputs[0].name!r}",
                stacklevel=2,
            )
        return value

    def _hides_a_grid(self, step: Step) -> bool:
        if isinstance(step.operation, keras.layers.TFSMLayer):
            return any(each in self.grids for each in step.inputs)
        output = step.outputs[0]
        if output in self.grids or not step.kernels:
            return False
        if any(kernel.ndim == 4 for kernel in step.kernels):
            return output.has_positions or not is_stock(type(step.operation))
        # A whole block lies on every path, unlike the queries and keys inside one.
        return output.has_positions and output in self._on_every_path

    def unheard(self, value: Value) -> str | None:
        """Why no gradient of the scores can reach the value's cells, if none can."""
        tensor, steps = tf.convert_to_tensor(self._samples[value]), self._graph.downstream(value)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            if tensor.dtype.is_floating:
                tape.watch(tensor)
            logits = self._samples.with_changes(steps, {value: tensor})[self._graph.output]
        slope = tf.cast(np.random.default_rng(0).normal(size=logits.shape), logits.dtype)
        gradient = tape.gradient(logits, tensor, slope) if tensor.dtype.is_floating else None
        if gradient is None:
            return "no gradient reaches it (is there a stop_gradient or a rounding after it?)"
        gradient = tf.cast(tf.convert_to_tensor(gradient), tf.float32)
        if np.any(gradient) and not np.any(self.grids[value].upright(gradient)):
            return "after it only the class token is read"
        return None
