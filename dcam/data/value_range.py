"""From 16-bit samples to 8 bits. All of a set's photos share one scale, so that they stay comparable."""

import re
import warnings

import numpy as np

from dcam.errors import DcamError

AUTO, FULL = "auto", "0,65535"
# Cameras and scanners save these depths in a 16-bit file without scaling them up.
DEPTHS = (8, 10, 12, 14, 16)
# This share of a photo's pixels, and at least one, may be hot or dead.
OUTLYING_SHARE = 0.001
_FEWEST_GUESSED_LEVELS, _FEWEST_LEVELS = 16, 2

Extent = tuple[int, int]
"""The lowest and the highest sample of some photos, without their outliers."""


def bounds(value_range: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,5})\s*,\s*([0-9]{1,5})\s*", str(value_range))
    if not match or not int(match[1]) < int(match[2]) <= 65535:
        raise DcamError(f"value_range must be LOW,HIGH, from 0 to 65535 and rising; received {value_range!r}")
    return int(match[1]), int(match[2])


def extent_of(photo: np.ndarray) -> Extent:
    lows, highs = (summary(photo[..., :3], axis=2).ravel() for summary in (np.min, np.max))
    ignored = min(max(1, int(OUTLYING_SHARE * lows.size)), (lows.size - 1) // 2)
    return int(np.partition(lows, ignored)[ignored]), int(np.partition(highs, -1 - ignored)[-1 - ignored])


def settled(value_range: str, extent: Extent) -> str:
    """The range for photos of that extent. One that would leave them flat is refused."""
    (low, high), is_guessed = extent, value_range == AUTO
    if is_guessed:
        value_range = f"0,{next(2**bits for bits in DEPTHS if high < 2**bits) - 1}"
    levels = int(np.ptp(_table(value_range)[[low, high]])) + 1
    if levels < min(_FEWEST_GUESSED_LEVELS if is_guessed else _FEWEST_LEVELS, high - low + 1):
        raise DcamError(
            f"the 16-bit photos hold {low} to {high}, of which the range {value_range} leaves {levels} of "
            f"256 grey levels; give the range that the model should see, such as --value_range={low},{high}"
        )
    if is_guessed and value_range != FULL:
        warnings.warn(
            f"16-bit photos are read as --value_range={value_range}, the fewest bits that hold them",
            stacklevel=1,
        )
    return value_range


def to_8_bits(photo: np.ndarray, value_range: str) -> np.ndarray:
    """uint8, from uint16 colours with any alpha in 0-255."""
    table = _table(settled(AUTO, extent_of(photo)) if value_range == AUTO else value_range)
    return np.dstack([table[photo[..., :3]], photo[..., 3:].astype(np.uint8)])


def _table(value_range: str) -> np.ndarray:
    low, high = bounds(value_range)
    return ((np.arange(65536) - low) * 256 // (high - low + 1)).clip(0, 255).astype(np.uint8)
