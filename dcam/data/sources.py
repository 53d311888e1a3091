"""From whatever `--data` names to a prepared dataset."""

import functools
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import filelock

from dcam.data import (
    box_files,
    cifar10,
    coco,
    detection,
    food101,
    imagenette,
    karpathy,
    ntcir12,
    scenes,
    transattr,
)
from dcam.data.archives import contents, is_archive, unpacked
from dcam.data.boxes import read_annotations, with_boxes
from dcam.data.dataset import MANIFEST, UNLABELLED, Dataset
from dcam.data.folders import list_class_folders
from dcam.data.images import READER_EDITION, is_photo, is_video
from dcam.data.labels import BY_EVIDENCE, TableRules
from dcam.data.listing import Entry, Listing, report_skipped
from dcam.data.table import list_table
from dcam.errors import DcamError, UnreachableError
from dcam.io import cache_folder
from dcam.io.digest import digest
from dcam.io.progress import log

PathLike = str | os.PathLike[str]
MOST_TO_FIND_FEEDING = 384
_FETCHED = {"imagenette": imagenette, "cifar10": cifar10}
# Datasets that users fetch themselves. Each has `is_at(folder)` and `list_photos(folder)`.
PUBLISHED = {"ntcir12": ntcir12, "coco": coco, "transattr": transattr, "food101": food101}
_NOT_TABLES = {
    **dict.fromkeys(
        (".rar", ".7z", ".gz", ".bz2", ".xz"), "is compressed; unpack it, and name what it holds"
    ),
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), "is a spreadsheet; save it as 'CSV UTF-8'"),
    **dict.fromkeys((".parquet", ".jsonl"), "is not a table that dcam reads; save it as a CSV"),
}


def list_photos(
    source: PathLike,
    degraded: PathLike | None = None,
    rules: TableRules = BY_EVIDENCE,
    boxes: PathLike | None = None,
    for_testing: bool = False,
) -> Listing:
    """Lists a published dataset, class folders or a table, with each photo's degraded partner and boxes."""
    path = Path(source).expanduser()
    if not path.exists():
        raise DcamError(f"{path}: no such file or folder")
    _check_rules(path, rules)
    if _is_table(path):
        listing = list_table(path, rules)
    elif path.is_dir():
        readers = [reader.list_photos for reader in PUBLISHED.values() if reader.is_at(path)]
        if not readers and detection.is_at(path):
            readers = [functools.partial(detection.list_photos, marks=boxes is None)]
        listing = (readers or [list_class_folders])[0](path)
    elif is_video(path):
        listing = Listing(path, [Entry(path.parent, path.name, (), None)], task=UNLABELLED)
    elif path.suffix.lower() == ".json":
        has_boxes = box_files.coco_classes(path)
        listing = detection.list_photos(path, boxes is None) if has_boxes else karpathy.list_photos(path)
    else:
        advice = _NOT_TABLES.get(path.suffix.lower(), "is an archive; unpack it, and name the folder")
        raise DcamError(f"{path}: {'is one photo; name a folder of photos' if is_photo(path) else advice}")
    if degraded is not None:
        listing.pair_with(Path(degraded).expanduser())
    listing = listing.for_testing(MOST_TO_FIND_FEEDING) if for_testing else listing
    if boxes is not None:
        listing = with_boxes(listing, path := Path(boxes).expanduser(), *read_annotations(path))
    return listing


def _is_table(path: Path) -> bool:
    is_other = path.suffix.lower() in (".json", *_NOT_TABLES) or is_archive(path)
    return path.is_file() and not (is_other or is_video(path) or is_photo(path))


def _check_rules(path: Path, rules: TableRules) -> None:
    if rules != BY_EVIDENCE and not _is_table(path):
        raise DcamError(f"{path}: is not a table, so columns, label_separator and label_case do not apply")


def open_data(
    data: PathLike,
    strict: bool = False,
    degraded: PathLike | None = None,
    rules: TableRules = BY_EVIDENCE,
    boxes: PathLike | None = None,
    for_testing: bool = False,
) -> Dataset:
    """Opens a prepared dataset, or prepares one in the cache and keeps it for the next run.

    The bare words `imagenette`, `cifar10` and those of `scenes.KINDS` name built-in data. A folder of that
    name in the working directory comes first, but for `scenes`: write `./scenes` for your own.
    """
    path = Path(data).expanduser()
    _check_rules(path, rules)
    is_drawn = data == "scenes" or (data in scenes.KINDS and not path.exists())
    built_in = is_drawn or (data in _FETCHED and not path.exists())
    # Class folders may hold a manifest.json of their own.
    prepared = (path / MANIFEST).is_file() and (any(path.glob("*.tfrecord")) or not any(path.glob("*/")))
    if (degraded or boxes) and (built_in or prepared):
        what = "degraded photos pair" if degraded else "boxes go"
        raise DcamError(f"{data}: is prepared already; {what} with class folders or a CSV")
    if is_drawn:
        return cached(f"{data}-{scenes.EDITION}", lambda out: scenes.prepare(out, kind=str(data)), strict)
    if built_in:
        return cached(str(data), lambda out: _FETCHED[str(data)].prepare(out, strict=strict), strict)
    if is_archive(path) and not (degraded or boxes):
        key = digest(READER_EDITION, str(path.resolve()), path.stat().st_size, path.stat().st_ctime_ns)[:24]
        return cached(key, lambda out: _prepare_archive(out, path, strict), strict)
    if data in PUBLISHED and not path.exists():
        raise UnreachableError(f"there is no folder {data}; docs/datasets.md says how to get it, for --data")
    if prepared:
        return _reopen(Dataset(path), strict)
    return open_listed(list_photos(path, degraded, rules, boxes, for_testing), strict)


def open_listed(listing: Listing, strict: bool) -> Dataset:
    return cached(listing.key()[:24], lambda out: listing.write(out, strict=strict), strict)


def _prepare_archive(out: Path, archive: Path, strict: bool) -> Dataset:
    with unpacked(archive, out) as scratch:
        if cifar10.is_at(folder := contents(scratch)):
            return cifar10.write(out, folder, archive)
        return list_photos(folder).write(out, archive.name.partition(".")[0], strict=strict)


def cached(key: str, prepare: Callable[[Path], Dataset], strict: bool) -> Dataset:
    """The dataset of that key in the cache. If it is not there, `prepare` writes it."""
    entry = cache_folder.Entry("datasets", key)
    with filelock.FileLock(f"{entry.path}.lock"):
        if dataset := _intact(entry.path):
            _reopen(dataset, strict)
        else:
            dataset = prepare(entry.path)
            entry.path.chmod(0o700)
            cache_folder.make_room()
    dataset.cache_entry = entry
    return dataset


def _intact(folder: Path) -> Dataset | None:
    """A dataset that is damaged is removed."""
    if not folder.exists():
        return None
    try:
        dataset = Dataset(folder)
        for split in dataset.counts:
            dataset.split(split)
    except (DcamError, OSError):
        if not cache_folder.is_own("datasets", folder):
            raise DcamError(
                f"{folder}: holds files that dcam did not make; move them, or change DCAM_CACHE_DIR"
            ) from None
        log.warning("%s: damaged, or from a newer dcam; building it again", folder)
        shutil.rmtree(folder)
        return None
    return dataset


def _reopen(dataset: Dataset, strict: bool) -> Dataset:
    report_skipped(dataset.manifest["skipped"], strict)
    for remark in dataset.remarks:
        log.warning("%s", remark)
    return dataset
