"""NTCIR-12 Lifelog, with the activity labels of Cartas et al. (2018)."""

import posixpath
import re
from pathlib import Path

import numpy as np

from dcam.data import annotations, splitting
from dcam.data.dataset import BY_DAY, RANDOM_FRAMES
from dcam.data.listing import Entry, Listing
from dcam.data.writing import TEST_SHARE
from dcam.errors import DcamError, check_choice

SPLITS = {"random": RANDOM_FRAMES, "day": BY_DAY}


def is_at(root: Path) -> bool:
    return (root / "annotations.txt").is_file() and (root / "categories.txt").is_file()


def list_photos(root: Path, split: str = "day", seed: int = 0) -> Listing:
    check_choice("split", split, SPLITS)
    classes = annotations.names(root / "categories.txt", "NTCIR-12")
    choices = [(name,) for name in classes]  # Shared, to save memory.
    labels: dict[str, tuple[str]] = {}
    for where, line in annotations.lines(root / "annotations.txt", "NTCIR-12"):
        if not (match := re.fullmatch(r"(.*?\.\w+)[\s,;]+(-?[0-9]{1,9})", line)):
            raise DcamError(f"{where}: expected a photo's path and a label's number; found {line[:60]!r}")
        name, number = annotations.photo_name(match[1], where), int(match[2])
        if not 0 <= number < len(classes):
            raise DcamError(
                f"{where}: label {number} is out of range; categories.txt has 0 to {len(classes) - 1}"
            )
        if labels.setdefault(name, choices[number]) != choices[number]:
            raise DcamError(f"{where}: {name} was labelled {labels[name][0]!r} on an earlier line")
    if not labels:
        raise DcamError(f"{root / 'annotations.txt'}: names no photo")
    test_days = set()
    if split == "day":
        days = [posixpath.dirname(name) for name in labels]
        if len(set(days)) < 2:
            raise DcamError(f"{root}: all frames are from one day, so they cannot be split by day")
        test_days = splitting.hold_out_groups(
            days, [*labels.values()], TEST_SHARE, np.random.default_rng(seed)
        )

    def side(name: str) -> str | None:
        return None if split == "random" else "test" if posixpath.dirname(name) in test_days else "train"

    folder = root / "images" if (root / "images").is_dir() else root
    entries = [Entry(folder, name, label, side(name)) for name, label in labels.items()]
    name = "ntcir12" if split == "random" else "ntcir12-by-day"
    return Listing(root, entries, classes=classes, name=name, facts={"note": SPLITS[split]})
