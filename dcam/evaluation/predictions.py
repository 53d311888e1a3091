"""A model's answers on a set of photos, and their files in a run."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam import progress
from dcam.data.features import FeatureSource, in_batches
from dcam.models.network import Network
from dcam.storage import read_arrays, write_arrays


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

    def write(self, path: Path) -> None:
        write_arrays(path, {name: array for name, array in vars(self).items() if array is not None})

    @classmethod
    def read(cls, path: Path) -> "Predictions":
        return cls(**read_arrays(path))


def wrong_classes(labels: np.ndarray, class_count: int) -> np.ndarray:
    """(N, 1): a class that each photo lacks, the same for every model; -1 if it has them all."""
    rng, classes = np.random.default_rng(0), np.arange(class_count)
    lacking = (classes[~(classes[:, None] == own).any(axis=1)] for own in labels)
    return np.array([[rng.choice(some) if len(some) else -1] for some in lacking], np.int32)


class Predictor:
    """Runs whatever weights the network holds."""

    def __init__(self, network: Network, batch_size: int) -> None:
        self._network, self._batch_size = network, batch_size
        self._compiled = functools.cache(self._compile)

    def _compile(self, slots: int, with_level: bool) -> Any:
        network, (low, high) = self._network, np.array(self._network.span, np.float32)

        def predict(features: tf.Tensor, labels: tf.Tensor) -> list[tf.Tensor]:
            logits, cams, shares = network.answer(network.run_tail(features), labels, with_level)
            levels = [] if shares is None else [low + (high - low) * tf.clip_by_value(shares, 0, 1)]
            return [
                keras.activations.get(network.activation)(logits),
                *tf.split(cams, [-1, 1, 1], 1),
                *levels,
            ]

        signature = [tf.TensorSpec(network.tail.input.shape), tf.TensorSpec((None, slots), tf.int32)]
        return tf.function(predict, input_signature=signature, autograph=False)

    def __call__(
        self, source: FeatureSource, with_level: bool, title: str, positions: np.ndarray | None = None
    ) -> Predictions:
        labels = source.view.photos.labels
        wrong = wrong_classes(labels, self._network.class_count)
        labels = np.hstack([labels, np.full_like(wrong, -1), wrong])
        predict = self._compiled(labels.shape[1], with_level)
        positions = np.arange(len(labels)) if positions is None else positions
        batches, results = in_batches(positions, self._batch_size), []
        with progress.bar(title, len(positions)) as bar:
            for batch, features in zip(batches, source.features(batches), strict=True):
                results.append([output.numpy().copy() for output in predict(features, labels[batch])])
                bar.update(len(batch))
        return Predictions(*map(np.concatenate, zip(*results, strict=True)))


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

    def predictions(self, variant: str, level: float) -> Predictions:
        answers, column = Predictions.read(self.files[variant, level]), self.level_column
        levels = None if answers.levels is None or column is None else answers.levels[:, column]
        return dataclasses.replace(answers, levels=levels)
