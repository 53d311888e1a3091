"""The photos that a command is given as files and folders."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from dcam.data.feeding import BUILT_IN, Feeding
from dcam.data.folders import find_photos
from dcam.data.images import is_video, read_samples, warn_of_frames
from dcam.errors import DcamError, some
from dcam.io import progress

Item = TypeVar("Item")


def named_photos(paths: Sequence[Path], with_videos: bool = False) -> dict[Path, Path]:
    """Each photo once, with its path below the folder that was named."""
    found: dict[str, tuple[Path, Path]] = {}
    for path in paths:
        for file in find_photos(path) if path.is_dir() else [path]:
            relative = file.relative_to(path) if file != path else Path(file.name)
            if with_videos or file == path or not is_video(file):
                found.setdefault(os.path.abspath(file), (file, relative))
    if not found:
        raise DcamError(f"{some(paths)}: no photos found")
    return dict(found.values())


def photo_files(paths: Sequence[Path], with_videos: bool = False) -> list[Path]:
    """Each photo among the files and in the folders, once."""
    require_present(paths)
    return list(named_photos(paths, with_videos))


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count`, at even steps."""
    return [items[n * len(items) // count] for n in range(count)] if len(items) > count else list(items)


def require_present(paths: Sequence[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise DcamError(f"{path}: no such file or folder")


def readable(
    files: Collection[Path], strict: bool, title: str, feeding: Feeding = BUILT_IN
) -> Iterator[tuple[Path, np.ndarray]]:
    warn_of_frames(files)
    return each_read(files, strict, title, lambda file: feeding.rgb(read_samples(file)))


def each_read(
    files: Collection[Path], strict: bool, title: str, read: Callable[[Path], Item]
) -> Iterator[tuple[Path, Item]]:
    """Reads one at a time, since each may be large. A bad file is skipped, unless `strict`."""
    skipped = 0
    with progress.bar(title, len(files)) as bar:
        for file in files:
            try:
                yield file, read(file)
            except DcamError as error:
                if strict or len(files) == 1:
                    raise
                progress.log.warning("skipped %s", error)
                skipped += 1
            bar.update()
    if skipped == len(files):
        raise DcamError(f"{some(files, 3)}: none of the {len(files)} photos can be read")
