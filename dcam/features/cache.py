"""The frozen trunk's features on disk."""

import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

import filelock
import numpy as np
import tensorflow as tf

from dcam.errors import DcamError
from dcam.features.live import FeatureSource, in_batches
from dcam.io import cache_folder, cluster, progress
from dcam.io.cache_folder import cache_root
from dcam.io.digest import digest
from dcam.io.parallel import map_ahead
from dcam.io.storage import staged

# Part of every key. Raise it with any change to decoding, a bias, the resize or the rows' layout.
CACHE_VERSION = 3
ROWS_PER_FILE = 256


def require_room(cache: Path, needed: float) -> None:
    free = shutil.disk_usage(next(path for path in (cache, *cache.resolve().parents) if path.exists())).free
    if needed > free:
        raise DcamError(
            f"{cache}: no space left on this disk for {needed / 1e9:,.2f} GB of features ({free / 1e9:,.2f} "
            "free); set --cache_gb to less, set DCAM_CACHE_DIR to another disk, or pass --nocache"
        )


class CachedFeatures(FeatureSource):
    """Runs another source once for each photo, into files that every run with the same key shares.

    A row is one photo's features in float16, divided by their largest magnitude so that no backbone
    overflows or underflows. Rows are read one by one, since mapped files would count as the process's memory.
    Until `fill` has found room, features are computed on the fly and rounded alike.
    """

    def __init__(self, source: FeatureSource, batch_size: int) -> None:
        super().__init__(source.view, source.shape, source.layers_key)
        self._source, self._batch_size, self._is_filled = source, batch_size, False
        self.folder = cache_root() / "features" / digest(CACHE_VERSION, self.view.key(), self.layers_key)[:32]
        # Features that are there already must not be evicted to make room for the same run's others.
        self._entry = cache_folder.Entry("features", self.folder.name) if self.folder.exists() else None
        self._row = np.dtype([("crc", "<u4"), ("scale", "<f4"), ("values", "<f2", self.shape)])
        self._chunks = in_batches(np.arange(len(self.view.photos)), ROWS_PER_FILE)
        self._starts = np.array([chunk[0] for chunk in self._chunks])
        self.size = len(self.view.photos) * self._row.itemsize

    def missing_rows(self) -> int:
        return sum(len(chunk) for number, chunk in enumerate(self._chunks) if not self._is_whole(number))

    def fill(self, title: str, budget: float = 0) -> "CachedFeatures":
        """`budget` bounds the bytes of all features in the cache, other runs' too; 0 is no bound."""
        missing = self.missing_rows()
        needed, numbers = missing * self._row.itemsize, range(len(self._chunks))
        self._entry = self._entry or cache_folder.Entry("features", self.folder.name)
        fits = not (budget and needed) or (
            needed <= budget and cache_folder.evict(["features"], budget - needed)
        )
        if not cluster.everywhere(fits):
            return self
        if missing:
            cache_folder.make_room(needed)
            require_room(cache_root(), needed)
            self.folder.mkdir(0o700, exist_ok=True)
            progress.line(title)
        with progress.bar(title, missing) as bar:
            # Each worker fills its own share. The second round is for workers that share no disk.
            for share in (numbers[cluster.rank() :: cluster.workers()], numbers):
                for number in share:
                    if not self._is_whole(number):
                        for rows in self._write(number):
                            bar.update(rows)
                cluster.meet()
        self._is_filled = True
        return self

    def _file(self, number: int) -> Path:
        return self.folder / f"{number:05}.rows"

    def _is_whole(self, number: int) -> bool:
        file = self._file(number)
        return file.is_file() and file.stat().st_size == len(self._chunks[number]) * self._row.itemsize

    def _write(self, number: int) -> Iterator[int]:
        """Yields how many rows each batch adds."""
        with filelock.FileLock(self._file(number).with_suffix(".lock")):
            if not self._is_whole(number):
                with staged(self._file(number)) as draft, draft.open("wb") as file:
                    for features in self._source.features(in_batches(self._chunks[number], self._batch_size)):
                        file.write(self._pack(features).data)
                        yield len(features)

    def _pack(self, features: tf.Tensor) -> np.ndarray:
        scale = tf.reduce_max(tf.abs(features), axis=range(1, features.shape.rank), keepdims=True)
        rows = np.empty(len(features), self._row)
        rows["scale"] = tf.reshape(scale, [-1])
        rows["values"] = tf.cast(tf.math.divide_no_nan(features, scale), tf.float16)
        rows["crc"] = [_checksum(row) for row in _as_bytes(rows)]
        return rows

    def _read(self, batch: np.ndarray) -> tf.Tensor | int:
        """The features, or the number of a file that is damaged or gone."""
        rows = np.zeros(len(batch), self._row)
        for index, (row, position) in enumerate(zip(_as_bytes(rows), batch, strict=True)):
            number = int(np.searchsorted(self._starts, position, side="right")) - 1
            try:
                with self._file(number).open("rb", buffering=0) as file:
                    file.seek((position - self._starts[number]) * self._row.itemsize)
                    file.readinto(row.data)
            except FileNotFoundError:
                return number
            if rows["crc"][index] != _checksum(row):
                return number
        return _unpack(rows)

    def features(self, batches: list[np.ndarray]) -> Iterator[tf.Tensor]:
        if not self._is_filled:
            yield from (_unpack(self._pack(features)) for features in self._source.features(batches))
            return
        for batch, found in zip(batches, map_ahead(self._read, batches, 2), strict=True):
            rebuilt = set()
            # It may have been mended since the read ahead.
            while isinstance(found, int) and isinstance(found := self._read(batch), int):
                file = self._file(found)
                if found in rebuilt:
                    raise DcamError(f"{file}: does not read back as written; is the disk failing?")
                progress.log.warning("%s: damaged or gone; building it again", file)
                file.unlink(missing_ok=True)
                list(self._write(found))
                rebuilt.add(found)
            yield found


def _as_bytes(rows: np.ndarray) -> np.ndarray:
    return rows.view(np.uint8).reshape(len(rows), -1)


def _checksum(row: np.ndarray) -> int:
    return zlib.crc32(row[4:].data)


def _unpack(rows: np.ndarray) -> tf.Tensor:
    return tf.cast(rows["values"], tf.float32) * rows["scale"].reshape(-1, *[1] * (rows["values"].ndim - 1))
