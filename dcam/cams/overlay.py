"""Drawing a map over its photo."""

import dataclasses
import functools
from typing import Any

import cv2
import matplotlib
import numpy as np

from dcam.data.feeding import BUILT_IN, WHOLE, Box
from dcam.data.photo_arrays import checked_photo, rounded
from dcam.errors import DcamError
from dcam.graph.grid import placed

OPACITY, COLOUR_MAP = 0.5, "inferno"
# A map has a few hundred cells, so nothing is lost if a larger photo gets an enlarged copy of this size.
_MOST_SMOOTHED_SIDE = 256


@dataclasses.dataclass(frozen=True)
class OverlayStyle:
    """How maps are drawn."""

    opacity: float = OPACITY
    colour_map: str = COLOUR_MAP

    def __post_init__(self) -> None:
        if not isinstance(self.opacity, int | float | np.floating) or not 0 <= self.opacity <= 1:
            raise DcamError(f"opacity must lie from 0 to 1; received {self.opacity!r}")
        if not isinstance(self.colour_map, str) or self.colour_map not in matplotlib.colormaps:
            raise DcamError(
                f"unknown colour_map {self.colour_map!r}; name one of Matplotlib's, such as inferno or turbo"
            )

    @functools.cached_property
    def colours(self) -> np.ndarray:
        """(256, 3) uint8: from the colour of 0 to that of 1."""
        return matplotlib.colormaps[self.colour_map](np.linspace(0, 1, 256), bytes=True)[:, :3].copy()

    def draw(self, image: np.ndarray, cam: np.ndarray, box: Box) -> np.ndarray:
        smooth = upsample(cam, np.minimum(image.shape[:2], _MOST_SMOOTHED_SIDE).tolist(), box)
        heat = cv2.applyColorMap(cv2.convertScaleAbs(smooth, alpha=255), self.colours[:, None])
        heat = cv2.resize(heat, image.shape[1::-1])
        return cv2.addWeighted(image, 1 - float(self.opacity), heat, float(self.opacity), 0, dst=heat)


USUAL_STYLE = OverlayStyle()


def upsample(cam: np.ndarray, shape: Any, box: Box) -> np.ndarray:
    return placed(cam, shape, box, cv2.INTER_CUBIC).clip(0, 1)


def overlay(
    image: Any, cam: Any, box: Box = WHOLE, *, opacity: float = OPACITY, colour_map: str = COLOUR_MAP
) -> np.ndarray:
    """Draws a map over its photo, and returns (H, W, 3) uint8 RGB.

    Args:
        image: (H, W, 3) RGB, or (H, W) grey, on the scale 0-255.
        cam: one (h, w) map in 0-1, of any size.
        box: the part of the photo that the map covers: a `DebiasedModel`'s `cam_box`.
        opacity: from 0, the photo alone, to 1, the map alone.
        colour_map: the name of one of Matplotlib's. In the default, bright is important.
    """
    image, cam = np.ascontiguousarray(BUILT_IN.rgb(rounded(checked_photo(image, "image")))), np.asarray(cam)
    if cam.ndim != 2 or not cam.size or cam.dtype.kind not in "buif":
        raise DcamError(f"cam must be one (h, w) map; received {cam.dtype} {cam.shape}")
    if not (cam.min() >= -1e-3 and cam.max() <= 1.001):
        raise DcamError(f"cam must be on the scale 0-1; it has {cam.min():g} to {cam.max():g}")
    return OverlayStyle(opacity, colour_map).draw(image, cam.astype(np.float32), box)
