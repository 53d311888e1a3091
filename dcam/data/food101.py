"""Food-101 (Bossard et al. 2014), with its own split."""

from pathlib import Path

from dcam.data import annotations
from dcam.data.listing import Entry, Listing
from dcam.errors import DcamError

_NAME = "Food-101"


def is_at(root: Path) -> bool:
    return (root / "images").is_dir() and all(
        (root / "meta" / f"{name}.txt").is_file() for name in ("classes", "train")
    )


def list_photos(root: Path) -> Listing:
    classes, entries = annotations.names(root / "meta" / "classes.txt", _NAME), {}
    for split in ("train", "test"):
        for where, line in annotations.lines(root / "meta" / f"{split}.txt", _NAME):
            name = annotations.photo_name(f"{line}.jpg", where)
            if (label := name.partition("/")[0]) not in classes:
                raise DcamError(
                    f"{where}: expected CLASS/NUMBER, with a class of classes.txt; found {line[:60]!r}"
                )
            if name in entries:
                raise DcamError(f"{where}: {line} is listed twice")
            entries[name] = Entry(root / "images", name, (label,), split)
    if not entries:
        raise DcamError(f"{root / 'meta' / 'train.txt'}: names no photo")
    return Listing(root, list(entries.values()), classes=classes, name="food101")
