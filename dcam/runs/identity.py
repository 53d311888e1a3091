"""The checks that a command which resumes a folder would do the same work as the one that began it.

They compare the objects that do the work, and not the flags: every setting, the photos, the weights and the
model's outputs. A test changes each flag in turn, and fails for one that none of these covers.
"""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcam.data.dataset import Photos
from dcam.errors import DcamError, some
from dcam.io.digest import digest

Probe = list[list[float]]
"""A model's answers to two fixed pictures, from `Network.probe`."""
# Processors round differently, so answers are compared by their distance, as a share of their size.
_TOLERANCE = 0.02


_FINGERPRINTS = {
    "data_fingerprint": "the photos, their labels or their split",
    "photos_fingerprint": "the photos that are used",
    "weights_fingerprint": "the model's weights",
    "camera_fingerprint": "the camera's photos",
    "camera_labelled_fingerprint": "the camera's labelled photos",
}
_LONGEST_SHOWN = 48


def photos_fingerprint(splits: Iterable[Photos]) -> str:
    """Which photos are used, in which split, and with which of the model's classes."""
    return digest(*(each for photos in splits for each in (photos.key, photos.numbers, photos.targets)))


def require_same_settings(folder: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    if changes := list(_changes(before, now)):
        raise DcamError(
            f"{folder}: holds a run with other settings ({some(changes, 3)}); choose another --out"
        )


def _changes(before: Mapping[str, Any], now: Mapping[str, Any], owner: str = "") -> Iterator[str]:
    """A setting that only one of two releases knows cannot have differed. Any part of the bias counts."""
    for name in {**before, **now} if owner == "bias " else (name for name in before if name in now):
        if (old := before.get(name)) == (new := now.get(name)):
            continue
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _changes(old, new, f"{owner}{name} ")
        elif name in _FINGERPRINTS:
            yield f"{_FINGERPRINTS[name]} changed"
        elif max(len(str(old)), len(str(new))) > _LONGEST_SHOWN:
            yield f"{owner}{name} changed"
        else:
            yield f"{owner}{name} was {old}, now {new}"


def require_same_answers(folder: Path, before: Iterable[Any], now: Iterable[Any]) -> None:
    """Catches what weights and settings cannot show, such as another rescaling inside the model's file."""
    for old, new in zip(map(np.asarray, before), map(np.asarray, now), strict=True):
        if old.shape != new.shape or np.linalg.norm(old - new) > _TOLERANCE * np.linalg.norm(old) + 1e-6:
            raise DcamError(
                f"{folder}: holds a run whose model answered otherwise, so its layers, its --scaling or its "
                "photos differ; choose another --out"
            )
