"""From whatever `--data` names to a prepared dataset."""

import os
from collections.abc import Callable
from pathlib import Path

import filelock

from dcam.data import imagenette, scenes
from dcam.data.dataset import MANIFEST, Dataset
from dcam.data.folders import list_class_folders
from dcam.data.listing import Listing, report_skipped
from dcam.data.table import list_table
from dcam.errors import DcamError
from dcam.storage import cache_root

PathLike = str | os.PathLike[str]


def list_photos(source: PathLike, degraded: PathLike | None = None) -> Listing:
    """Lists class folders or a table, and pairs the photos with those in `degraded`."""
    path = Path(source).expanduser()
    if not path.exists():
        raise DcamError(f"{path}: no such file or folder")
    listing = list_table(path) if path.is_file() else list_class_folders(path)
    if degraded is not None:
        listing.pair_with(Path(degraded).expanduser())
    return listing


def open_data(data: PathLike, strict: bool = False, degraded: PathLike | None = None) -> Dataset:
    """Opens a prepared dataset, or prepares one in the cache and keeps it for the next run.

    The bare words `scenes` and `imagenette` name the built-in data. A folder called `imagenette` in the
    working directory comes first, to spare a download; write `./scenes` for one called `scenes`.
    """
    if not isinstance(data, str | os.PathLike):
        raise DcamError(f"data must be the path of a folder or a CSV; received {type(data).__name__}")
    path = Path(data).expanduser()
    built_in = data == "scenes" or (data == "imagenette" and not path.exists())
    # Class folders may hold a manifest.json of their own.
    prepared = (path / MANIFEST).is_file() and (any(path.glob("*.tfrecord")) or not any(path.glob("*/")))
    if degraded is not None and (built_in or prepared):
        raise DcamError(f"{data}: is prepared already; degraded photos pair with class folders or a CSV")
    if data == "scenes":
        return _cached(f"scenes-{scenes.EDITION}", scenes.prepare, strict)
    if built_in:
        return _cached("imagenette", lambda out: imagenette.prepare(out, strict=strict), strict)
    if prepared:
        return _reopen(path, strict)
    listing = list_photos(path, degraded)
    return _cached(listing.key()[:24], lambda out: listing.write(out, strict=strict), strict)


def _cached(key: str, prepare: Callable[[Path], Dataset], strict: bool) -> Dataset:
    folder = cache_root() / "datasets" / key
    with filelock.FileLock(f"{folder}.lock"):
        return _reopen(folder, strict) if folder.exists() else prepare(folder)


def _reopen(folder: Path, strict: bool) -> Dataset:
    dataset = Dataset(folder)
    report_skipped(dataset.manifest["skipped"], strict)
    return dataset
