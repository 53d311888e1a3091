"""The trunk's features, computed as they are needed."""

import abc
import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from dcam.biases import Bias
from dcam.data.dataset import Photos
from dcam.data.images import decode
from dcam.io import cluster
from dcam.io.digest import digest
from dcam.io.parallel import map_ahead
from dcam.kernels.convolution import KeptKernels
from dcam.kernels.fusion import fused


def evenly_spaced(length: int, most: int) -> np.ndarray:
    """At most so many positions, from the first to the last."""
    return np.unique(np.linspace(0, length - 1, most).astype(int))


def in_batches(order: np.ndarray, size: int) -> list[np.ndarray]:
    """Batches of near-equal size.

    A batch of one image is avoided where possible: a last batch of one makes a noisy step, and on some
    processors oneDNN convolves it with a reference kernel that is hundreds of times slower.
    """
    return np.array_split(order, max(1, min(math.ceil(len(order) / size), len(order) // 2)))


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """Photos, each at a level of a bias."""

    photos: Photos
    bias: Bias
    levels: np.ndarray

    def image(self, position: int) -> np.ndarray:
        return self.bias.render(self.photos[position], self.levels[position])

    def pixels(self, batches: list[np.ndarray]) -> Iterator[np.ndarray]:
        """Each batch of positions as a model's input. Threads decode, bias and resize ahead of the caller."""

        def load(position: int) -> np.ndarray:
            return self.photos.fed(self.image(position))

        images = map_ahead(load, itertools.chain(*batches), 2 * max(map(len, batches), default=1))
        for batch in batches:
            yield np.stack([next(images) for _ in batch])

    def clean_image(self, position: int) -> np.ndarray:
        return decode(self.photos[position].image)

    def key(self) -> str:
        framing = self.photos.feeding.framing
        if self.bias.is_opaque and self.levels.any():
            return digest(
                framing, *map_ahead(lambda position: digest(self.image(position)), range(len(self.levels)), 8)
            )
        bias = {**self.bias.config(), "levels": None} if self.levels.any() else None
        return digest(self.photos.key, self.photos.numbers, framing, bias, self.levels)


def pixels(photos: Photos, positions: np.ndarray, bias: Bias, level: float) -> np.ndarray:
    """Those photos at one level, as a model's input."""
    return next(View(photos, bias, np.full(len(photos), level)).pixels([positions]))


def compiled(model: keras.Model, precision: str, xla: bool = False) -> Any:
    """The model's forward pass, for as long as its weights stay as they are now."""
    run = fused(model, precision, kept := KeptKernels())
    kept.refresh()
    return cluster.by_rows(run, [tf.TensorSpec(model.input.shape)], xla)


class Trunk:
    """Layers whose weights stay as they are while it is in use, compiled once."""

    def __init__(self, model: keras.Model, precision: str = "float32", xla: bool = False) -> None:
        self.image_size: tuple[int, int] = model.input.shape[1:3]
        self.shape: tuple[int, ...] = model.output.shape[1:]
        self.precision = precision
        self.run = compiled(model, precision, xla)
        # The key includes the output for a fixed input, since scaling and wiring do not show in the weights.
        probe = np.random.default_rng(0).uniform(0, 255, (2, *model.input.shape[1:])).astype(np.float32)
        with tf.device("CPU"):  # A GPU may choose other kernels, which round otherwise, in each run.
            answer = np.asarray(model(probe))
        self.key = digest(answer, precision, *(digest(variable.numpy()) for variable in model.weights))


class FeatureSource(abc.ABC):
    """The features of one view. `layers_key` identifies the trunk that makes them."""

    def __init__(self, view: View, shape: tuple[int, ...], layers_key: str) -> None:
        self.view, self.shape, self.layers_key = view, shape, layers_key

    @abc.abstractmethod
    def features(self, batches: list[np.ndarray]) -> Iterator[tf.Tensor]:
        """The float32 features of each batch of positions in the view."""


class LiveFeatures(FeatureSource):
    """Runs the trunk on each batch."""

    def __init__(self, view: View, trunk: Trunk) -> None:
        super().__init__(view, trunk.shape, trunk.key)
        self._trunk = trunk

    def features(self, batches: list[np.ndarray]) -> Iterator[tf.Tensor]:
        trunk = self._trunk
        return cluster.map_batches(trunk.run, self.view.pixels(batches), trunk.precision)
