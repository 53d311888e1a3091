"""Whether a photo is like those that a model knows, judged by what its first layers make of it.

The statistics are each early channel's mean and log deviation. They describe a photo's light, colour and
sharpness more than its subject. A set of photos is a Gaussian in them, and unlikeness a Mahalanobis distance.
"""

import contextlib
import dataclasses
from collections.abc import Iterable

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

from dcam.graph.copying import copy_graph
from dcam.graph.graph import Graph
from dcam.layers.precision import TRUST, needs_float32
from dcam.models.network import Network

_MOST_CHANNELS, _RIDGE, _FOLDS = 64, 0.03, 5
_LIKE_SHARE = 0.95
# A few photos show only a part of their kind, so the limit is widened by this number over their count.
_ALLOWANCE = 13


def early_statistics(network: Network) -> keras.Model:
    """From photos to their statistics. It runs a copy of the first layers, at half the size."""
    photos = keras.Input((*network.image_size, 3))
    cells = half = layers.AveragePooling2D(2, padding="same")(photos)
    if first := _first_layers(Graph.of(network.trunk).then(network.tail)):
        # Layers that take only one size leave the colours' own statistics.
        with contextlib.suppress(ValueError):
            cells = copy_graph(first, TRUST).run(half[..., : first.input.shape[3]])
    cells = cells[..., :_MOST_CHANNELS] if cells.shape[3] > _MOST_CHANNELS else cells
    mean = ops.mean(cells, axis=(1, 2))
    variance = ops.mean(ops.square(cells - ops.reshape(mean, (-1, 1, 1, mean.shape[1]))), axis=(1, 2))
    return keras.Model(photos, ops.concatenate([mean, ops.log(ops.sqrt(variance) + 0.02)], axis=1))


def _first_layers(graph: Graph) -> Graph | None:
    """The model's first convolution, with the unbranched layers before it and those up to the next."""
    own = (step for step in graph.steps if not needs_float32(getattr(step.operation, "name", "")))
    chain = [step for step in own if any(kernel.ndim == 4 for kernel in step.kernels)][:1]
    makers = {step.outputs[0]: step for step in graph.steps if len(step.inputs) == len(step.outputs) == 1}
    while chain and chain[0].inputs[0] in makers:
        chain.insert(0, makers[chain[0].inputs[0]])
    if not chain or len(chain[0].inputs[0].shape) != 4 or chain[0].inputs[0].shape[3] > 3:
        return None
    while len(users := [step for step in graph.steps if chain[-1].outputs[0] in step.inputs]) == 1:
        if users[0].kernels or makers.get(users[0].outputs[0]) is None or len(users[0].outputs[0].shape) != 4:
            break
        chain += users
    return Graph(tuple(chain), chain[0].inputs[0], chain[-1].outputs[0])


def measured(statistics: keras.Model, batches: Iterable[np.ndarray]) -> np.ndarray:
    run = tf.function(statistics, input_signature=[tf.TensorSpec(statistics.input.shape)], autograph=False)
    return np.concatenate([run(np.float32(batch)) for batch in batches])


@dataclasses.dataclass(frozen=True)
class Kind:
    """One kind of photo. One whose `distance` is above 1 is unlike it."""

    mean: np.ndarray
    whitening: np.ndarray

    @classmethod
    def of(cls, statistics: np.ndarray) -> "Kind":
        """The limit is set on photos that are held out in turn, since the others look too familiar."""
        folds = np.arange(len(statistics)) % _FOLDS
        held = [
            cls._fitted(statistics[folds != n]).distance(statistics[folds == n]) for n in np.unique(folds)
        ]
        limit = np.quantile(np.concatenate(held), _LIKE_SHARE) * (1 + _ALLOWANCE / len(statistics))
        whole = cls._fitted(statistics)
        return cls(whole.mean, whole.whitening / max(limit, 1e-3))

    @classmethod
    def _fitted(cls, statistics: np.ndarray) -> "Kind":
        mean, spread = statistics.mean(axis=0), statistics.std(axis=0) + 0.01
        scaled = (statistics - mean) / spread
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(scaled))
        return cls(
            mean, axes / np.sqrt(variances.clip(0) + _RIDGE * variances.mean() + 1e-4) / spread[:, None]
        )

    def distance(self, statistics: np.ndarray) -> np.ndarray:
        return np.sqrt(np.square((statistics - self.mean) @ self.whitening).mean(axis=1))
