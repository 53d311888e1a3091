"""A model's answers on a set of photos, and their files in a run."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from dcam import cluster, progress
from dcam.data.features import FeatureSource, in_batches
from dcam.models.fusion import fused
from dcam.models.network import Network
from dcam.storage import read_arrays


@dataclasses.dataclass(frozen=True)
class Predictions:
    probabilities: np.ndarray
    cams: np.ndarray
    """(N, most labels on a photo, h, w): a map for each true label."""
    predicted_cams: np.ndarray | None = None
    """(N, 1, h, w): the map of the class that the model itself predicts."""
    wrong_cams: np.ndarray | None = None
    """(N, 1, h, w): the map of each photo's `wrong_classes`."""
    levels: np.ndarray | None = None
    """(N, biases that the model knows)."""
    words: np.ndarray | None = None
    """(N, steps): a captioner's own captions. `probabilities` is then that of each word."""

    def write(self, path: Path) -> None:
        cluster.write(path, {name: array for name, array in vars(self).items() if array is not None})

    @classmethod
    def read(cls, path: Path) -> "Predictions":
        return cls(**read_arrays(path))


class Predictor:
    """Runs whatever weights the network holds. Each worker takes its turn of the batches; all get all."""

    def __init__(
        self, network: Network, batch_size: int, precision: str = "float32", xla: bool = False
    ) -> None:
        self._network, self._batch_size, self._xla = network, batch_size, xla
        self._run_tail, self._compiled = fused(network.tail, precision), functools.cache(self._compile)

    def _compile(self, shape: tuple[int, ...], with_level: bool) -> Any:
        network, (low, high) = self._network, np.array(self._network.span, np.float32)

        def predict(features: tf.Tensor, queries: tf.Tensor) -> dict[str, tf.Tensor]:
            answers = network.predict(activations := self._run_tail(features), queries)
            if (shares := network.shares(activations, with_level)) is not None:
                answers["levels"] = low + (high - low) * tf.clip_by_value(shares, 0, 1)
            return answers

        signature = [tf.TensorSpec(network.tail.input.shape), tf.TensorSpec((None, *shape), tf.int32)]
        return cluster.by_rows(predict, signature, self._xla)

    def __call__(
        self, source: FeatureSource, with_level: bool, title: str, positions: np.ndarray | None = None
    ) -> Predictions:
        queries = self._network.queries(source.view.photos)
        predict = self._compiled(queries.shape[1:], with_level)
        positions = np.arange(len(queries)) if positions is None else positions
        turns = in_batches(np.arange(len(positions)), self._batch_size)[cluster.rank() :: cluster.workers()]
        batches, results = [positions[rows] for rows in turns], []
        with progress.bar(title, sum(map(len, batches))) as bar:
            for rows, features in zip(turns, source.features(batches), strict=True):
                answers = predict(features, queries[positions[rows]])
                results.append({"rows": rows, **{name: x.numpy().copy() for name, x in answers.items()}})
                bar.update(len(rows))
        merged = _joined(cluster.gather(_joined(results)))
        order = np.argsort(merged.pop("rows"))
        return Predictions(**{name: array[order] for name, array in merged.items()})


def _joined(parts: list[cluster.Arrays]) -> cluster.Arrays:
    names = parts[0] if parts else ()
    return {name: np.concatenate([part[name] for part in parts if part]) for name in names}


@dataclasses.dataclass(frozen=True)
class Trial:
    """One seed's evaluation on the test photos, under one bias."""

    seed: int
    teacher: Predictions
    """On the clean photos: its maps are the Unbiased-CAMs."""
    mean_cam: np.ndarray
    level_column: int | None
    """Which of a model's predicted levels is this bias's; None if the bias is new to it."""
    files: dict[tuple[str, float], Path] = dataclasses.field(default_factory=dict)
    """Predictions by variant and level. They stay on disk until they are scored."""
    randomised: dict[str, dict[str, np.ndarray]] = dataclasses.field(default_factory=dict)
    """By variant, the outcome of `checks.randomisation` at the strongest level."""
    road: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    """The outcome of the ROAD test, if it was asked for."""

    def predictions(self, variant: str, level: float) -> Predictions:
        answers, column = Predictions.read(self.files[variant, level]), self.level_column
        levels = None if answers.levels is None or column is None else answers.levels[:, column]
        return dataclasses.replace(answers, levels=levels)
