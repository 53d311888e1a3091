"""Transient Attributes (Laffont et al. 2014): day frames, each with a night frame of its camera."""

import collections
import math
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from dcam.data import annotations, splitting
from dcam.data.dataset import BY_CAMERA
from dcam.data.listing import Entry, Listing
from dcam.data.writing import TEST_SHARE
from dcam.errors import DcamError, check_choice, some
from dcam.io.progress import log

LABELS = ("snow", "sunny", "fog", "dawndusk")
_PRESENT, _NIGHT = 0.5, 0.8
_NAME = "TransAttr"


def is_at(root: Path) -> bool:
    return (root / "annotations" / "annotations.tsv").is_file()


def list_photos(root: Path, labels: Sequence[str] = LABELS, seed: int = 0) -> Listing:
    attributes = annotations.names(root / "annotations" / "attributes.txt", _NAME)
    attributes, labels = ([name.strip().lower() for name in names] for names in (attributes, labels))
    for label in (*labels, "daylight", "night"):
        check_choice("attribute", label, attributes)
    if len(set(labels)) < max(2, len(labels)):
        raise DcamError(f"labels must name at least two attributes, and none twice; received {some(labels)}")
    folder, rng = root / "imageAlignedLD", np.random.default_rng(seed)
    days, nights = {}, collections.defaultdict(set)
    for name, scores in _rows(root / "annotations" / "annotations.tsv", attributes):
        if scores["daylight"] > _PRESENT:
            days[name] = tuple(label for label in labels if scores[label] > _PRESENT)
        if scores["night"] > _NIGHT:
            nights[posixpath.dirname(name)].add(name)
    if not nights.keys() & set(map(posixpath.dirname, days)):
        raise DcamError(f"{root}: no camera has both a day frame and a night frame (night > {_NIGHT})")
    if dark := sorted(set(map(posixpath.dirname, days)) - nights.keys()):
        log.warning(
            "left out %d cameras without a night frame (night > %g): %s", len(dark), _NIGHT, some(dark)
        )
    days = {name: days[name] for name in sorted(days) if posixpath.dirname(name) in nights}
    cameras = [posixpath.dirname(name) for name in days]
    test = _test_cameras(root, cameras, list(days.values()), rng)
    # A night frame that is not there costs no day frame, while its camera has another.
    frames = {camera: [folder / name for name in sorted(names)] for camera, names in nights.items()}
    missing = [
        f"{path}: no such night frame" for paths in frames.values() for path in paths if not path.exists()
    ]
    frames = {camera: [path for path in paths if path.exists()] or paths for camera, paths in frames.items()}
    entries = [
        Entry(folder, name, own, "test" if camera in test else "train", rng.choice(frames[camera]))  # type: ignore[arg-type]
        for (name, own), camera in zip(days.items(), cameras, strict=True)
    ]
    facts = {"night": True, "note": BY_CAMERA}
    return Listing(root, entries, missing, labels, "multi_label", "transattr", facts)


def _rows(path: Path, attributes: list[str]) -> Iterator[tuple[str, dict[str, float]]]:
    for where, line in annotations.lines(path, _NAME):
        name, *cells = re.split(r'[\t ;"]+', line.strip('"'))
        if len(cells) != len(attributes):
            raise DcamError(f"{where}: has {len(cells)} scores, but attributes.txt names {len(attributes)}")
        scores = {}
        for attribute, cell in zip(attributes, cells, strict=True):
            match = re.fullmatch(r"([-+]?[0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?),[0-9.]+", cell, re.IGNORECASE)
            scores[attribute] = float(match[1]) if match else math.nan
            if not -0.001 <= scores[attribute] <= 1.001:
                raise DcamError(f"{where}: {attribute} is {cell!r}, not score,votes with a score from 0 to 1")
        yield annotations.photo_name(name, where), scores


def _test_cameras(
    root: Path, cameras: list[str], labels: list[tuple[str, ...]], rng: np.random.Generator
) -> set[str]:
    """Those of the official hold-out split, which is a download of its own; without it, a seeded fifth."""
    official = root / "training_test_splits" / "holdout_split" / "test.txt"
    if official.is_file():
        rows = annotations.lines(official, _NAME)
        return {posixpath.dirname(annotations.photo_name(line, where)) for where, line in rows}
    if len(set(cameras)) < 2:
        raise DcamError(
            f"{root}: only camera {cameras[0]} has a night frame, and a split by camera needs two"
        )
    return splitting.hold_out_groups(cameras, labels, TEST_SHARE, rng)
