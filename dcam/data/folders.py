"""Finding photos in folders."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from dcam.data.dataset import UNLABELLED
from dcam.data.images import is_photo, is_video
from dcam.data.listing import Entry, Listing
from dcam.data.own_outputs import is_own_output
from dcam.errors import DcamError, some
from dcam.io.progress import log

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def _is_stray(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "__pycache__", "lost+found")


def _is_broken_link(path: Path) -> bool:
    return path.is_symlink() and not os.path.exists(path)


def _in_natural_order(path: Path) -> tuple[list[list[str | int]], Path]:
    """A sort key under which frame2 comes before frame10."""
    pieces = (re.split("([0-9]+)", part) for part in path.parts)
    return [[int(text) if place % 2 else text for place, text in enumerate(each)] for each in pieces], path


def walk(root: Path) -> Iterator[Path]:
    """The files below `root`, and the folders there that dcam wrote. No folder is entered twice."""
    real, seen, waiting = root.resolve(), set(), [root]
    while waiting:
        for path in sorted(waiting.pop().iterdir()):
            if _is_stray(path.name):
                continue
            if not os.path.isdir(path) or is_own_output(path):
                yield path
                continue
            target = path.resolve()
            # A link into the tree would show its photos twice, and a link above it would show its neighbours.
            is_loop = path.is_symlink() and (target.is_relative_to(real) or real.is_relative_to(target))
            if is_loop and any(map(_is_stray, target.parts[len(real.parts) :])):
                is_loop = False  # The walk does not reach a hidden folder by itself.
            if not is_loop and target not in seen:
                seen.add(target)
                waiting.append(path)


def _has_pictures(path: Path) -> bool:
    return is_video(path) or is_photo(path)


def find_photos(folder: Path) -> list[Path]:
    """The photos and videos at any depth below `folder`, without hidden files and dcam's own output.

    Links are followed. A broken one may have led to photos, so it is listed, and is reported as unreadable.
    """
    files = (path for path in walk(folder) if not os.path.isdir(path))
    found = [path for path in files if _is_broken_link(path) or _has_pictures(path)]
    # A phone's live photo is a still, and a moment of video under the same name.
    stills = {path.with_suffix("") for path in found if not is_video(path)}
    kept = (path for path in found if path.suffix.lower() != ".mov" or path.with_suffix("") not in stills)
    return sorted(kept, key=_in_natural_order)


def _holds_only_output(folder: Path) -> bool:
    if is_own_output(folder):
        return True
    has_output = False
    for path in walk(folder):
        if os.path.isdir(path):
            has_output = True
        elif _has_pictures(path):
            return False
    return has_output


def _subfolders(folder: Path) -> dict[str, Path]:
    """By name, with accents composed, since macOS and Linux spell them differently."""
    paths = sorted(path for path in folder.iterdir() if os.path.isdir(path) and not _is_stray(path.name))
    return {unicodedata.normalize("NFC", path.name): path for path in paths if not _holds_only_output(path)}


def _loose_photos(folder: Path) -> list[Path]:
    paths = (path for path in folder.iterdir() if not _is_stray(path.name))
    return [path for path in paths if os.path.isfile(path) and _has_pictures(path)]


def split_named(name: str) -> str | None:
    """The split that a name such as `training_set`, `seg_test`, `TrainData` or `val2017` speaks of."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    bare = (re.sub("(set|data|images)$", "", word) for word in words)
    splits = {SPLIT_NAMES[word] for word in bare if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def _split_folders(root: Path, inside: dict[str, Path]) -> dict[Path, str | None]:
    """The folders that hold the class folders, each with its split."""
    exact = {path: SPLIT_NAMES[name.lower()] for name, path in inside.items() if name.lower() in SPLIT_NAMES}
    loose = {path: split for name, path in inside.items() if (split := split_named(name))}
    # A name such as train_station means a split only beside the name of another split.
    named = loose if len(set(loose.values())) > 1 else exact
    # A class may be called "train" too, but then it holds photos rather than folders.
    if not any(_subfolders(path) for path in named):
        _warn_if_splits(root, inside, set(named.values()))
        return {root: None}
    classes = {name for path in named if named[path] == "train" for name in _subfolders(_unwrapped(path))}
    # Competitions hand out their test photos without labels, loose or in a folder such as `unknown`.
    for path in inside.values() if classes else ():
        own = _subfolders(_unwrapped(path))
        if len(own) < 2 and classes.isdisjoint(own) and named.get(path) != "train" and find_photos(path):
            log.warning("%s: left out, as its photos are in no class folder", path)
            inside = {name: other for name, other in inside.items() if other != path}
    named = {path: split for path, split in named.items() if path in inside.values()}
    if others := [name for name, path in inside.items() if path not in named and find_photos(path)]:
        raise DcamError(f"{root}: {some(others)} is not a split (train, val, test) but lies beside them")
    return {_unwrapped(path): split for path, split in named.items()}


def _unwrapped(split: Path) -> Path:
    """An archive that was unpacked into a folder of its own name leaves `test_set/test_set/CLASS`."""
    inside = list(_subfolders(split).values())
    return inside[0] if [path.name for path in inside] == [split.name] else split


def _warn_if_splits(root: Path, inside: dict[str, Path], splits: Collection[str]) -> None:
    nested = {tuple(_subfolders(path)) for path in inside.values()}
    are_alike = len(inside) > 1 and len(nested) == 1 and len(nested.pop()) > 1
    if len(splits) > 1 or (are_alike and not any(map(_loose_photos, inside.values()))):
        log.warning(
            "%s: %s are taken as the classes, but may be splits. If so, name them train, val and test, with "
            "a folder for each class inside",
            root,
            some(inside, 4),
        )


def list_class_folders(root: Path) -> Listing:
    """Lists `root/<class>/...`, `root/<split>/<class>/...`, or a plain folder of unlabelled photos."""
    if not root.is_dir():
        raise DcamError(f"{root}: no such folder")
    splits = _split_folders(root, _subfolders(root))
    classes = {folder: _subfolders(folder) for folder in splits}
    every = {name for names in classes.values() for name in names}
    if not every:
        if not (photos := find_photos(root)):
            raise DcamError(f"{root}: has no class folders and no photos")
        entries = [Entry(root, photo.relative_to(root).as_posix(), (), None) for photo in photos]
        return Listing(root, entries, task=UNLABELLED)
    if loose := [path for folder in {root, *splits} for path in _loose_photos(folder)]:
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
    beside = sorted(path for folder in {root, *splits} for path in folder.glob("[!.]*"))
    return Listing(root, entries, [f"{path}: a broken link" for path in beside if _is_broken_link(path)])
