"""Running a network over a set of photos."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dcam.features.live import FeatureSource, in_batches
from dcam.features.sources import FeatureSources
from dcam.io import cluster, progress
from dcam.kernels.convolution import KeptKernels
from dcam.kernels.fusion import fused
from dcam.models.network import Network
from dcam.models.predictions import Predictions


class Predictor:
    """Predicts with whatever weights the network holds at the time of the call.

    Workers share the batches out, and each of them gets the predictions for all photos.
    """

    def __init__(
        self, network: Network, features: FeatureSources, layers: Callable[[], Any] | None = None
    ) -> None:
        """`layers` returns what to run in the tail's place, if that depends on the weights."""
        self.network, self.features, self._settings = network, features, features.settings
        self._kept, self._layers = KeptKernels(), layers or (lambda: network.tail)
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def _in_units(self, scaled_levels: tf.Tensor) -> tf.Tensor:
        low, high = np.array(self.network.span, np.float32)
        return low + (high - low) * tf.clip_by_value(scaled_levels, 0, 1)

    @functools.cached_property
    def _levels_from_photos(self) -> Any:
        signature = [tf.TensorSpec(self.network.trunk.input.shape)]
        return cluster.by_rows(
            lambda x: self._in_units(self.network.scaled_levels(x, None)), signature, False
        )

    def _compile(self, shape: tuple[int, ...], with_level: bool, layers: Any) -> Any:
        network, run_tail = self.network, fused(layers, self._settings.precision, self._kept)

        def predict(features: tf.Tensor, queries: tf.Tensor) -> dict[str, tf.Tensor]:
            answers = network.predict(activations := run_tail(features), queries)
            if with_level:
                answers["levels"] = self._in_units(network.scaled_levels(features, activations))
            return answers

        signature = [tf.TensorSpec(network.tail.input.shape), tf.TensorSpec((None, *shape), tf.int32)]
        return cluster.by_rows(predict, signature, self._settings.xla)

    def __call__(
        self, source: FeatureSource, with_level: bool, title: str, positions: np.ndarray | None = None
    ) -> Predictions:
        queries = self.network.queries(source.view.photos)
        needs_photos = with_level and self.network.level_head_bypasses_trunk
        wanted, layers = (queries.shape[1:], with_level and not needs_photos), self._layers()
        if (key := (*wanted, id(layers))) not in self._compiled:
            self._compiled[key] = self._compile(*wanted, layers)
        predict = self._compiled[key]
        self._kept.refresh()
        positions = np.arange(len(queries)) if positions is None else positions
        turns = in_batches(np.arange(len(positions)), self._settings.batch_size)
        turns = turns[cluster.rank() :: cluster.workers()]
        batches, results = [positions[rows] for rows in turns], []
        photos = source.view.pixels(batches)
        inputs = zip(source.features(batches), (queries[batch] for batch in batches), strict=True)
        outputs = cluster.map_batches(lambda pair: predict(*pair), inputs, self._settings.precision)
        with progress.bar(title, sum(map(len, batches))) as bar:
            for rows, answers in zip(turns, outputs, strict=True):
                if needs_photos:
                    answers["levels"] = self._levels_from_photos(next(photos))
                results.append({"rows": rows, **{name: x.numpy().copy() for name, x in answers.items()}})
                bar.update(len(rows))
        merged = _joined(cluster.gather(_joined(results)))
        order = np.argsort(merged.pop("rows"))
        return Predictions(**{name: array[order] for name, array in merged.items()})


def _joined(parts: list[cluster.Arrays]) -> cluster.Arrays:
    names = parts[0] if parts else ()
    return {name: np.concatenate([part[name] for part in parts if part]) for name in names}
