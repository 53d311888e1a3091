"""Running a network over a set of photos."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from dcam import cluster, progress
from dcam.features.live import FeatureSource, in_batches
from dcam.features.sources import FeatureSources
from dcam.models.convolution import KeptKernels
from dcam.models.fusion import fused
from dcam.models.network import Network
from dcam.models.predictions import Predictions


class Predictor:
    """Predicts with whatever weights the network holds at the time of the call.

    Workers share the batches out, and each of them gets the predictions for all photos.
    """

    def __init__(self, network: Network, features: FeatureSources) -> None:
        self.network, self.features, self._settings = network, features, features.settings
        self._kept = KeptKernels()
        fuse = functools.partial(fused, precision=self._settings.precision, kept=self._kept)
        self._run_tail = fuse(network.tail)
        self._run_idle_tail = fuse(network.adaptation.layers) if network.adaptation else self._run_tail
        self._compiled = functools.cache(self._compile)

    def _in_units(self, scaled_levels: tf.Tensor) -> tf.Tensor:
        low, high = np.array(self.network.span, np.float32)
        return low + (high - low) * tf.clip_by_value(scaled_levels, 0, 1)

    @functools.cached_property
    def _levels_from_photos(self) -> Any:
        signature = [tf.TensorSpec(self.network.trunk.input.shape)]
        return cluster.by_rows(
            lambda x: self._in_units(self.network.scaled_levels(x, None)), signature, False
        )

    def _compile(self, shape: tuple[int, ...], with_level: bool, is_idle: bool) -> Any:
        network, run_tail = self.network, self._run_idle_tail if is_idle else self._run_tail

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
        self._kept.refresh()
        queries = self.network.queries(source.view.photos)
        needs_photos = with_level and self.network.level_head_bypasses_trunk
        is_idle = bool(self.network.adaptation and self.network.adaptation.is_idle)
        predict = self._compiled(queries.shape[1:], with_level and not needs_photos, is_idle)
        positions = np.arange(len(queries)) if positions is None else positions
        turns = in_batches(np.arange(len(positions)), self._settings.batch_size)
        turns = turns[cluster.rank() :: cluster.workers()]
        batches, results = [positions[rows] for rows in turns], []
        photos = source.view.pixels(batches, self.network.image_size)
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
