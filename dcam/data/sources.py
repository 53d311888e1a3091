"""From whatever `--data` names to a prepared dataset."""

import os
from collections.abc import Callable
from pathlib import Path

import filelock

from dcam.data import imagenette, scenes
from dcam.data.dataset import MANIFEST, Dataset
from dcam.data.folders import list_class_folders
from dcam.data.listing import report_skipped
from dcam.errors import DcamError
from dcam.storage import cache_root


def open_data(data: str | os.PathLike[str], strict: bool = False) -> Dataset:
    """Opens a prepared dataset, or prepares one in the cache and keeps it for the next run.

    The bare words `scenes` and `imagenette` name the built-in data. A folder called `imagenette` in the
    working directory comes first, to spare a download; write `./scenes` for one called `scenes`.
    """
    path = Path(data).expanduser()
    if data == "scenes":
        return _cached(f"scenes-{scenes.EDITION}", scenes.prepare, strict)
    if data == "imagenette" and not path.exists():
        return _cached("imagenette", lambda out: imagenette.prepare(out, strict=strict), strict)
    if (path / MANIFEST).is_file() and (any(path.glob("*.tfrecord")) or not any(path.glob("*/"))):
        return _reopen(path, strict)
    if not path.exists():
        raise DcamError(f"{path}: no such file or folder")
    listing = list_class_folders(path)
    return _cached(listing.key()[:24], lambda out: listing.write(out, strict=strict), strict)


def _cached(key: str, prepare: Callable[[Path], Dataset], strict: bool) -> Dataset:
    folder = cache_root() / "datasets" / key
    with filelock.FileLock(f"{folder}.lock"):
        return _reopen(folder, strict) if folder.exists() else prepare(folder)


def _reopen(folder: Path, strict: bool) -> Dataset:
    dataset = Dataset(folder)
    report_skipped(dataset.manifest["skipped"], strict)
    return dataset
