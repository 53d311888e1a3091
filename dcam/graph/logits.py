"""From a classifier's own outputs back to logits, since probabilities saturate and lose their gradient."""

import dataclasses
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from dcam.graph.graph import Graph, Step
from dcam.graph.samples import Samples, agree

_SQUASHING = {"softmax": "softmax", "logsoftmax": "softmax", "log_softmax": "softmax", "sigmoid": "sigmoid"}
# These may follow the last activation and leave its values as they are.
_HARMLESS = {"Activation", "Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze"}
_TINY = 1e-30


@dataclasses.dataclass(frozen=True)
class Logits:
    """A graph that ends in (N, units) logits."""

    graph: Graph
    activation: str | None
    """What the model applies to them: `softmax`, `sigmoid`, or None if it returns them."""
    twin: tuple[keras.Layer, keras.Layer] | None = None
    """Our copy of the last layer without its activation, and the model's own."""

    def synchronise(self) -> None:
        """Brings the copy up to date with the model, which may have trained since."""
        if self.twin:
            for ours, theirs in zip(*(_sorted_weights(layer) for layer in self.twin), strict=True):
                ours.assign(ops.cast(theirs, ours.dtype))


def logits_of(graph: Graph, samples: Samples) -> Logits:
    if bare := _without_activation(graph, samples):
        return dataclasses.replace(bare, graph=_flat(bare.graph))
    # A softmax or sigmoid may hide in a custom layer, or come before a pooling or an average of models.
    scores, graph = _extreme_scores(graph, samples), _flat(graph)
    sums = scores.sum(axis=1)
    if scores.shape[1] > 1 and scores.min() >= 0 and sums[0] > 0 and np.allclose(sums, sums[0], rtol=0.01):
        return Logits(
            graph.then(lambda p: layers.Activation(ops.log, dtype="float32")(_plus_tiny(p))), "softmax"
        )
    if 0 <= scores.min() < scores.max() <= 1:
        return Logits(graph.then(lambda p: ops.log(_plus_tiny(p)) - ops.log(_plus_tiny(1 - p))), "sigmoid")
    return Logits(graph, None)


def _plus_tiny(probabilities: Any) -> Any:
    return layers.Rescaling(1.0, _TINY, dtype="float32")(probabilities)


def _flat(graph: Graph) -> Graph:
    shape = graph.output.shape[1:]
    return graph if len(shape) == 1 else graph.then(layers.Reshape((math.prod(shape),)))


def _sorted_weights(layer: keras.Layer) -> list[keras.Variable]:
    """`weights` lists trainable ones first, so a frozen layer and its copy may differ in that order."""
    return sorted(layer.weights, key=lambda variable: variable.name)


def _without_activation(graph: Graph, samples: Samples) -> Logits | None:
    """The graph less its last softmax or sigmoid, if putting that back gives the model's outputs again."""
    steps = list(graph.steps)
    for index, step in reversed(list(enumerate(steps))):
        operation, kind = step.operation, type(step.operation).__name__
        name = step.last_function
        if name in _SQUASHING:
            bare, twin = layers.Identity(), None
            try:
                if getattr(operation, "weights", None):
                    twin = (bare := _linear_copy(step), operation)
                steps[index] = Step(bare, ((step.inputs[0],), {}), step.outputs)
                logits = Logits(dataclasses.replace(graph, steps=tuple(steps)), _SQUASHING[name], twin)
                logits.synchronise()
                ours = tf.reshape(
                    tf.cast(samples.with_changes(steps[index:], {})[graph.output], "float32"), (2, -1)
                )
            except Exception:  # A custom layer can fail in any way. Its outputs are then examined instead.
                return None
            again = keras.activations.get("log_softmax" if "log" in name else name)(ours)
            return logits if agree(again, samples[graph.output], 0.1) else None
        if kind not in _HARMLESS or name not in (kind.lower(), "linear"):
            break
    return None


def _linear_copy(step: Step) -> keras.Layer:
    layer = step.operation
    changes = {"activation": None} | ({} if layer.quantization_mode else {"dtype": "float32"})
    copy = type(layer).from_config(layer.get_config() | changes)
    copy(keras.KerasTensor(step.inputs[0].shape, step.inputs[0].dtype))
    return copy


def _extreme_scores(graph: Graph, samples: Samples) -> np.ndarray:
    """The outputs when the last learned layers get inputs of every size. Only probabilities stay in 0-1."""
    upstream: set[Any] = set()
    last: list[Step] = []
    for step in reversed(graph.steps):
        is_before = bool(upstream.intersection(step.outputs))
        if not is_before:
            last.insert(0, step)
        if is_before or step.kernels:
            upstream.update(step.inputs)
    inputs = {v: samples[v] for step in last if step.kernels for v in step.inputs if "float" in v.dtype}
    rng, found = np.random.default_rng(0), [samples[graph.output]]
    for scale in (0.1, 1, 10, 100, 1000):
        noise = {
            v: tf.cast(scale * rng.standard_normal(x.shape, np.float32), x.dtype) for v, x in inputs.items()
        }
        for sign in (1, -1):
            found.append(samples.with_changes(last, {v: sign * x for v, x in noise.items()})[graph.output])
    scores = np.concatenate([np.asarray(tf.cast(each, tf.float32)).reshape(2, -1) for each in found])
    finite = scores[np.isfinite(scores).all(axis=1)]
    return finite if len(finite) else scores
