"""Filling in removed pixels."""

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from dcam.errors import DcamError, check_choice
from dcam.io.parallel import map_ahead
from dcam.road import multigrid

Imputer = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From images in [0, 1] and the pixels to keep, to whole images."""
_VALUES_AT_ONCE = 2**16


def impute(
    images: Any, keep: Any, noise: float = 0.01, seed: int | None = None, *, method: str = "linear"
) -> np.ndarray:
    """Fills in the pixels that are not kept, on all cores.

    Args:
        images: (N, H, W, C) floats in [0, 1], of any size and any number of channels.
        keep: (N, H, W) booleans. Kept pixels come back unchanged.
        noise: the standard deviation of the noise that `"linear"` adds to filled pixels, unclipped.
        seed: of that noise.
        method: `"linear"` makes each removed pixel the weighted mean of its eight neighbours, to within 1e-3;
            where nothing is kept, it gives mid-grey. `"fixed"` fills with the image's own channel means.

    Returns:
        A new array, float64 if `images` is, else float32.
    """
    check_choice("method", method, ("linear", "fixed"))
    images, keep = checked(images, keep)
    if not isinstance(noise, int | float | np.floating) or not 0 <= noise < math.inf:
        raise DcamError(f"noise must be a number, at least 0; received {noise!r}")
    if method == "fixed":
        return np.where(
            keep[..., None], images, images.mean(axis=(1, 2), keepdims=True, dtype=float).astype(images.dtype)
        )
    filled = np.array(images, np.float32, order="C")
    entropy = np.random.SeedSequence(checked_seed(seed)).entropy
    size = max(1, _VALUES_AT_ONCE // math.prod(images.shape[1:]))

    def fill(start: int) -> None:
        part, mask = filled[start : start + size], np.array(keep[start : start + size], order="C")
        count = (mask.size - np.count_nonzero(mask)) * part.shape[3] if noise else 0
        draws = np.random.default_rng([entropy, start]).standard_normal(count, np.float32)  # type: ignore[arg-type]
        multigrid.fill(part, mask, draws * np.float32(noise))

    starts = range(0, len(images), size)
    list(map_ahead(fill, starts, 2 * (os.cpu_count() or 1)) if len(starts) > 1 else map(fill, starts))
    return np.where(keep[..., None], images, filled) if images.dtype == np.float64 else filled


def checked(images: Any, keep: Any) -> tuple[np.ndarray, np.ndarray]:
    images = np.asarray(images)
    if images.ndim != 4 or 0 in images.shape[1:]:
        raise DcamError(f"images must have the shape (N, H, W, C); received {images.shape}")
    if images.dtype.kind != "f":
        raise DcamError(f"images must be floats on the scale 0 to 1; received {images.dtype} (divide by 255)")
    # Some leeway, for noise and the overshoot of a resize. The comparison also refuses NaN.
    if len(images) and not (images.min() > -0.25 and images.max() < 1.25):
        raise DcamError(f"images must be on the scale 0 to 1; received {images.min():g} to {images.max():g}")
    keep = np.asarray(keep)
    if keep.shape != images.shape[:3] or keep.dtype != bool:
        raise DcamError(
            f"keep must be booleans of shape {images.shape[:3]}; received {keep.dtype} {keep.shape}"
        )
    return images.astype(np.float64 if images.dtype == np.float64 else np.float32, copy=False), keep


def checked_seed(seed: Any) -> Any:
    if seed is not None and not (isinstance(seed, int | np.integer) and seed >= 0):
        raise DcamError(f"seed must be a whole number, at least 0; received {seed!r}")
    return seed
