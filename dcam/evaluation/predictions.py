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
    levels: np.ndarray | None = None

    def write(self, path: Path) -> None:
        write_arrays(path, {name: array for name, array in vars(self).items() if array is not None})

    @classmethod
    def read(cls, path: Path) -> "Predictions":
        return cls(**read_arrays(path))


class Predictor:
    """Runs whatever weights the network holds."""

    def __init__(self, network: Network, batch_size: int) -> None:
        self._network, self._batch_size = network, batch_size
        self._compiled = functools.cache(self._compile)

    def _compile(self, slots: int, with_level: bool) -> Any:
        network, (low, high) = self._network, self._network.span

        def predict(features: tf.Tensor, labels: tf.Tensor) -> list[tf.Tensor]:
            logits, cams, shares = network.forward(features, labels, with_level)
            levels = [] if shares is None else [low + (high - low) * tf.clip_by_value(shares, 0, 1)]
            return [keras.activations.get(network.activation)(logits), cams, *levels]

        signature = [tf.TensorSpec(network.tail.input.shape), tf.TensorSpec((None, slots), tf.int32)]
        return tf.function(predict, input_signature=signature, autograph=False)

    def __call__(self, source: FeatureSource, with_level: bool, title: str) -> Predictions:
        labels = source.view.photos.labels
        predict = self._compiled(labels.shape[1], with_level)
        batches, results = in_batches(np.arange(len(labels)), self._batch_size), []
        with progress.bar(title, len(labels)) as bar:
            for batch, features in zip(batches, source.features(batches), strict=True):
                results.append([output.numpy().copy() for output in predict(features, labels[batch])])
                bar.update(len(batch))
        return Predictions(*map(np.concatenate, zip(*results, strict=True)))


@dataclasses.dataclass(frozen=True)
class Trial:
    """One seed's evaluation on the test photos."""

    seed: int
    unbiased_cams: np.ndarray
    mean_cam: np.ndarray
    files: dict[tuple[str, float], Path]
    """Predictions by variant and level. They stay on disk until they are scored."""

    def predictions(self, variant: str, level: float) -> Predictions:
        return Predictions.read(self.files[variant, level])
