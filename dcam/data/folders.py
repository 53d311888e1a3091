"""Finding photos in folders."""

import os
import unicodedata
from pathlib import Path

from dcam.data.images import is_photo
from dcam.data.listing import Entry, Listing
from dcam.errors import DcamError, some
from dcam.progress import log

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "__pycache__")


def find_photos(folder: Path) -> list[Path]:
    """The photos at any depth below `folder`, without hidden files and operating systems' leavings."""

    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for parent, folders, files in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not _is_stray(name)]
        found.extend(Path(parent, name) for name in files if not _is_stray(name))
    return sorted(filter(is_photo, found))


def _subfolders(folder: Path) -> dict[str, Path]:
    """By name, with accents composed, since macOS and Linux spell them differently."""
    paths = sorted(path for path in folder.iterdir() if path.is_dir() and not _is_stray(path.name))
    return {unicodedata.normalize("NFC", path.name): path for path in paths}


def _is_loose_photo(path: Path) -> bool:
    return path.is_file() and not _is_stray(path.name) and is_photo(path)


def list_class_folders(root: Path) -> Listing:
    """Lists `root/<class>/...` or `root/<split>/<class>/...`."""
    if not root.is_dir():
        raise DcamError(f"{root}: no such folder")
    inside = _subfolders(root)
    named = {path: SPLIT_NAMES[name.lower()] for name, path in inside.items() if name.lower() in SPLIT_NAMES}
    # A class may be called "train" too, but then it holds photos rather than folders.
    splits: dict[Path, str | None] = {root: None}
    if any(_subfolders(path) for path in named):
        splits = dict(named)
        if others := [name for name, path in inside.items() if path not in named and find_photos(path)]:
            raise DcamError(f"{root}: {some(others)} is not a split (train, val, test) but lies beside them")
    classes = {folder: _subfolders(folder) for folder in splits}
    every = {name for names in classes.values() for name in names}
    if not every:
        raise DcamError(f"{root}: has no class folders; expected one folder of photos for each class")
    if loose := [path for folder in {root, *splits} for path in folder.iterdir() if _is_loose_photo(path)]:
        log.warning("left out, as they are in no class folder: %s", some(sorted(loose), 3))
    entries = []
    for folder, split in splits.items():
        if lacking := sorted(every - set(classes[folder])):
            raise DcamError(f"{root}: the classes differ between splits; {folder.name} lacks {some(lacking)}")
        for label, path in classes[folder].items():
            photos = find_photos(path)
            if not photos:
                raise DcamError(f"{path}: this class is empty; it holds no photos")
            entries += [Entry(root, photo.relative_to(root).as_posix(), (label,), split) for photo in photos]
    return Listing(root, entries)
