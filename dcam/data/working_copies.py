"""The form of a photo that faults are applied to: opaque, and small enough for that to be quick.

A dataset keeps a large, transparent or 16-bit photo as it came, since the right copy depends on the model.
"""

import functools
import hashlib
import io
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from dcam.data import images
from dcam.data.feeding import Feeding, Size
from dcam.io import cache_folder
from dcam.io.cache_folder import cache_root
from dcam.io.digest import digest

# How far from a point each interpolation reads, in pixels, when it does not antialias.
_REACH = {"nearest": 1, "bilinear": 1, "bicubic": 2, "lanczos": 3}


def working_copy(stored: bytes, feeding: Feeding, size: Size) -> bytes:
    """A JPEG or PNG that `images.decode` reads. Making one is slow, so it is kept in the cache."""
    if images.is_working_copy(stored):
        return stored
    folder = _entry(cache_root(), digest(images.READER_EDITION, feeding.framing, size)[:32]).path
    file = folder / hashlib.sha256(stored).hexdigest()
    if file.is_file():
        return file.read_bytes()
    photo = feeding.rgb(images.read_samples(io.BytesIO(stored)))
    small = shrunk(photo, feeding, size, images.WORKING_SIDE)
    copy = images.encode(small, lossless=small is photo or not feeding.smooths)
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # Threads and other runs may make the same copy at once, so each writes a file of its own.
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".partial-", delete=False) as draft:
        draft.write(copy)
    Path(draft.name).replace(file)
    return copy


@functools.lru_cache(4)
def _entry(root: Path, name: str) -> cache_folder.Entry:
    """The last few stay in use, as a run reads its photos again in every epoch."""
    entry = cache_folder.Entry("photos", name)
    if not entry.path.exists():
        cache_folder.make_room()
    return entry


def shrunk(photo: np.ndarray, feeding: Feeding, size: Size, side: int) -> np.ndarray:
    """The photo with a longer side of about `side`, from which the model gets what it got from the whole.

    Without antialiasing, a resize reads a few pixels and ignores the rest, so a smooth copy would feed the
    model differently. The pixels that are read therefore get the values that the whole photo gives.
    """
    reach = 0 if feeding.smooths else _REACH[feeding.interpolation]
    least_scale = np.max(2 * reach * np.divide(size, feeding.seen(photo, size).shape[:2]))
    side = max(side, int(np.ceil(least_scale * max(photo.shape[:2]))))
    if max(photo.shape[:2]) <= side:
        return photo
    (picture := Image.fromarray(photo)).thumbnail((side, side), Image.Resampling.LANCZOS)
    small = np.array(picture)
    if reach:
        seen, exact = feeding.seen(small, size), np.rint(feeding.pixels(photo, size)).clip(0, 255)
        (rows, to_rows), (columns, to_columns) = map(_read_pixels, seen.shape, size, (reach, reach))
        seen[np.ix_(rows, columns)] = exact[np.ix_(to_rows, to_columns)]
    return small


def _read_pixels(length: int, resized: int, reach: int) -> tuple[np.ndarray, np.ndarray]:
    """The pixels along an axis that a resize reads, and the resized pixel that reads each."""
    centres = (np.arange(length) + 0.5) * resized / length
    read = np.flatnonzero(np.abs(centres % 1 - 0.5) * length / resized < reach)
    return read, centres[read].astype(int)
