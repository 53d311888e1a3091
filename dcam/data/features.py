"""Where the loop gets the trunk's features: live, or from a cache on disk."""

import abc
import dataclasses
import math
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock
import keras
import numpy as np
import tensorflow as tf

from dcam import progress
from dcam.biases import Bias
from dcam.data.dataset import Photos
from dcam.data.resizing import resize_on_host
from dcam.errors import DcamError
from dcam.models.fusion import fused
from dcam.parallel import map_ahead
from dcam.storage import digest, staged

# Part of every key. Raise it with any change to decoding, a bias, the resize or the rows' layout.
CACHE_VERSION = 1
ROWS_PER_FILE = 256


def in_batches(order: np.ndarray, size: int) -> list[np.ndarray]:
    """Batches of near-equal size.

    None is a single image where that can be helped: a last batch of one makes a noisy step, and on some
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

    def key(self) -> str:
        if self.bias.is_opaque and self.levels.any():
            return digest(
                *map_ahead(lambda position: digest(self.image(position)), range(len(self.levels)), 8)
            )
        bias = {**self.bias.config(), "levels": None} if self.levels.any() else None
        return digest(self.photos.key, self.photos.numbers, bias, self.levels)


class Trunk:
    """Layers whose weights stay as they are while it is in use, compiled once."""

    def __init__(self, model: keras.Model) -> None:
        self.image_size: tuple[int, int] = model.input.shape[1:3]
        self.shape: tuple[int, ...] = model.output.shape[1:]
        spec = tf.TensorSpec(model.input.shape)
        self.run = tf.function(fused(model), input_signature=[spec], autograph=False)
        # The weights alone would miss a change of scaling or wiring; the answer to a fixed probe does not.
        probe = np.random.default_rng(0).uniform(0, 255, (2, *spec.shape[1:])).astype(np.float32)
        self.key = digest(self.run(probe).numpy(), *(digest(variable.numpy()) for variable in model.weights))


class FeatureSource(abc.ABC):
    def __init__(self, view: View, shape: tuple[int, ...], layers_key: str) -> None:
        self.view, self.shape, self.layers_key = view, shape, layers_key

    @abc.abstractmethod
    def features(self, batches: list[np.ndarray]) -> Iterator[tf.Tensor]:
        """The float32 features of each batch of positions in the view."""


class LiveFeatures(FeatureSource):
    """Decodes, biases and resizes in threads, ahead of the trunk."""

    def __init__(self, view: View, trunk: Trunk) -> None:
        super().__init__(view, trunk.shape, trunk.key)
        self._trunk = trunk

    def features(self, batches: list[np.ndarray]) -> Iterator[tf.Tensor]:
        def load(position: int) -> np.ndarray:
            return resize_on_host(self.view.image(position), self._trunk.image_size)

        images = map_ahead(load, np.concatenate(batches), 2 * len(batches[0]))
        for batch in batches:
            yield self._trunk.run(np.stack([next(images) for _ in batch]))


class CachedFeatures(FeatureSource):
    """Runs another source once for each photo, into files that every run with the same key shares.

    A row is one photo's features in float16, divided by their largest magnitude so that no backbone
    overflows or underflows. Rows are read one by one, since mapped files would count as the process's memory.
    """

    def __init__(self, source: FeatureSource, cache: Path, batch_size: int, title: str) -> None:
        super().__init__(source.view, source.shape, source.layers_key)
        self._source = source
        self._folder = cache / "features" / digest(CACHE_VERSION, self.view.key(), self.layers_key)[:32]
        self._row = np.dtype([("scale", "<f4"), ("values", "<f2", self.shape)])
        count = len(self.view.photos)
        self._chunks = in_batches(np.arange(count), ROWS_PER_FILE)
        self._starts = np.array([chunk[0] for chunk in self._chunks])
        with filelock.FileLock(f"{self._folder}.lock"):
            missing = [number for number in range(len(self._chunks)) if not self._is_whole(number)]
            rows = sum(len(self._chunks[number]) for number in missing)
            if rows * self._row.itemsize > shutil.disk_usage(self._folder.parent).free:
                raise DcamError(
                    f"{cache}: no space left on this disk for {rows * self._row.itemsize / 2**20:,.0f} MB of "
                    "features; free some, set DCAM_CACHE_DIR to another disk, or pass --nocache"
                )
            with progress.bar(title, count, count - rows) as bar:
                for number in missing:
                    self._fill(number, batch_size, bar.update)

    def _file(self, number: int) -> Path:
        return self._folder / f"{number:05}.rows"

    def _is_whole(self, number: int) -> bool:
        file = self._file(number)
        return file.is_file() and file.stat().st_size == len(self._chunks[number]) * self._row.itemsize

    def _fill(self, number: int, batch_size: int, advance: Callable[[int], object]) -> None:
        batches = in_batches(self._chunks[number], batch_size)
        with staged(self._file(number)) as draft, draft.open("wb") as file:
            for features in self._source.features(batches):
                scale = tf.reduce_max(tf.abs(features), axis=(1, 2, 3), keepdims=True)
                rows = np.empty(len(features), self._row)
                rows["scale"] = scale[:, 0, 0, 0]
                rows["values"] = tf.cast(tf.math.divide_no_nan(features, scale), tf.float16)
                file.write(rows.data)
                advance(len(rows))

    def _read(self, batch: np.ndarray) -> tf.Tensor:
        rows = np.empty(len(batch), self._row)
        for row, position in zip(rows.view(np.uint8).reshape(len(batch), -1), batch, strict=True):
            number = int(np.searchsorted(self._starts, position, side="right")) - 1
            with self._file(number).open("rb", buffering=0) as file:
                file.seek((position - self._starts[number]) * self._row.itemsize, os.SEEK_SET)
                file.readinto(row.data)
        return tf.cast(rows["values"], tf.float32) * rows["scale"][:, None, None, None]

    def features(self, batches: list[np.ndarray]) -> Iterator[tf.Tensor]:
        return map_ahead(self._read, batches, 2)
