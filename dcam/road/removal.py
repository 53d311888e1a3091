"""Which pixels go: from maps to ranks to masks, and the maps that serve as controls."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dcam.errors import DcamError

FRACTIONS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)
ORDERS = ("morf", "lerf")
CONTROLS = ("random", "smooth_random", "centre")
_SMOOTH_CELLS = 7  # As a ResNet's CAM has.


def checked_fractions(fractions: Any) -> tuple[float, ...]:
    """Sorted, from 0."""
    try:
        values = sorted({0.0, *map(float, fractions)})
    except (TypeError, ValueError):
        values = []
    if len(values) < 2 or not all(0 <= value <= 1 for value in values):
        raise DcamError(f"fractions must be numbers from 0 to 1, and not all 0; received {fractions!r}")
    return tuple(values)


def checked_maps(name: str, maps: Any, count: int, size: Sequence[int]) -> np.ndarray:
    maps = np.asarray(maps)
    if maps.ndim == 4 and maps.shape[1:3] == tuple(size):
        maps = maps.sum(axis=3)
    fits = (
        maps.ndim == 3
        and len(maps) == count
        and all(0 < a <= b for a, b in zip(maps.shape[1:], size, strict=True))
    )
    if not fits or maps.dtype.kind not in "buif":
        raise DcamError(
            f"maps {name!r} must be numbers of shape {(count, *size)}, or coarser; "
            f"received {maps.dtype} {maps.shape}"
        )
    if not np.isfinite(maps).all():
        raise DcamError(
            f"maps {name!r} hold NaN or infinity, first for image {np.argwhere(~np.isfinite(maps))[0, 0]}"
        )
    return maps


def control(name: str, count: int, size: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    if name == "centre":
        rows, columns = (np.square((np.arange(side) - (side - 1) / 2) / side) for side in size)
        return np.broadcast_to(-np.add.outer(rows, columns), (count, *size))
    # A constant map is all ties, and ties are broken at random.
    return (
        np.zeros((count, 1, 1)) if name == "random" else rng.random((count, *np.minimum(size, _SMOOTH_CELLS)))
    )


def upsampled(maps: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Bilinear, in a form that keeps a flat area exactly flat: rounding must not decide a tie."""
    maps = maps.astype(np.float64)
    for axis, side in enumerate(size, 1):
        if (cells := maps.shape[axis]) != side:
            places = ((np.arange(side) + 0.5) * cells / side - 0.5).clip(0, cells - 1)
            before, after = (maps.take(step(places).astype(int), axis) for step in (np.floor, np.ceil))
            maps = before + (after - before) * (places % 1).reshape(-1, *[1] * (2 - axis))
    return maps


def ranks(maps: np.ndarray, size: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """(N, H, W): 0 for each image's most relevant pixel, and so on. Ties fall at random."""
    pixels = math.prod(size)
    result = np.empty((len(maps), pixels), np.min_scalar_type(pixels))
    for row, scores in zip(result, upsampled(maps, size).reshape(len(maps), pixels), strict=True):
        shuffled = rng.permutation(pixels)
        row[shuffled[np.argsort(-scores[shuffled], kind="stable")]] = np.arange(pixels)
    return result.reshape(len(maps), *size)


def kept(ranks: np.ndarray, fraction: float, order: str) -> np.ndarray:
    pixels = ranks.shape[1] * ranks.shape[2]
    removed = math.floor(round(pixels * fraction, 6))  # 100 × 0.29 is 28.999… in floating point.
    return ranks >= removed if order == "morf" else ranks < pixels - removed
