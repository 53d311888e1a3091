"""What a graph makes of two fixed pictures. dcam learns about a model by running it on these."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from dcam.graph.graph import Graph, Step, Value

_MOST_NUMBERS = 50_000_000


def probe(value: Value, rng: np.random.Generator) -> tf.Tensor:
    """A batch of two noisy inputs. The scale that a model expects is unknown, so one is 0-1 and one 0-255."""
    noise = rng.random((2, *value.shape[1:]), np.float32)
    if "float" in value.dtype:
        noise[1] *= 255
    elif len(value.shape) > 2:  # Any other integers are categories, of which only 0 is sure to be valid.
        noise *= 255
    return tf.cast(noise, value.dtype)


class Samples(dict[Value, Any]):
    """Each value of a graph for the probes, computed when it is first asked for.

    The oldest values are dropped once memory would grow large, and computed again if they are needed.
    """

    def __init__(self, graph: Graph) -> None:
        rng = np.random.default_rng(0)
        self._graph = graph
        self._inputs = {value: probe(value, rng) for value in (graph.input, *graph.extras)}
        self._last_use = {value: index for index, step in enumerate(graph.steps) for value in step.inputs}
        self._made_by = {value: index for index, step in enumerate(graph.steps) for value in step.outputs}
        self._done = 0

    def __missing__(self, wanted: Value) -> Any:
        if wanted in self._inputs:
            return self._inputs[wanted]
        if self._made_by[wanted] < self._done:
            self._done = 0
        while wanted not in self:
            total = sum(_size(tensor) for tensor in self.values())
            for old in [value for value in self if self._last_use.get(value, 0) < self._done]:
                if total > _MOST_NUMBERS:
                    total -= _size(self.pop(old))
            (step := self._graph.steps[self._done]).run(self)
            for value in step.outputs:  # A custom layer need not state its output's shape in full.
                if None in value.shape[1:]:
                    value.shape = (None, *self[value].shape[1:])
            self._done += 1
        return self[wanted]

    def with_changes(self, steps: Sequence[Step], changes: dict[Value, Any]) -> dict[Value, Any]:
        """Runs `steps`, with the tensors in `changes` in place of the probes' own, and returns all values."""
        made = {value for step in steps for value in step.outputs} | changes.keys()
        known = {value: self[value] for step in steps for value in step.inputs if value not in made} | changes
        for step in steps:
            step.run(known)
        return known


def _size(tensor: Any) -> int:
    return math.prod(getattr(tensor, "shape", ()))


def agree(ours: Any, theirs: Any, tolerance: float) -> bool:
    """Whether two batches of outputs are the same, to within a share of each one's largest entry."""
    ours, theirs = (np.nan_to_num(tf.cast(each, tf.float32)) for each in (ours, theirs))
    ours, theirs = (each.reshape(2 if np.shape(theirs)[:1] == (2,) else 1, -1) for each in (ours, theirs))
    return ours.shape == theirs.shape and bool(
        (np.abs(ours - theirs).max(axis=1) <= tolerance * np.abs(theirs).max(axis=1) + 1e-6).all()
    )
