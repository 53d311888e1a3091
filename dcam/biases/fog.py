"""Fog."""

from collections.abc import Sequence

import cv2
import numpy as np

from dcam.biases.bias import SimulatedBias, photo_rng
from dcam.biases.restoring import stretched

_AIRLIGHT, _COARSE_SIDE = 220.0, 64


class Fog(SimulatedBias):
    """The level is the mean optical depth: `exp(-level)` of the contrast is left. It varies in patches."""

    name = "fog"
    axis_label = "Fog depth"
    symbol = "fog"
    levels: tuple[float, ...] = (0.0, 0.75, 1.5, 2.25, 3.0)
    limits = (0.0, 8.0)
    repair = "a contrast stretch"

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        return _AIRLIGHT + (image - _AIRLIGHT) * _left(image, level, image.shape[1::-1])[..., None]

    def degrade_8_bits(self, image: np.ndarray, level: float) -> np.ndarray:
        """The patches are smooth, so they are worked out on a coarse grid."""
        left = _left(image, level, (_COARSE_SIDE, _COARSE_SIDE))
        shares = cv2.resize(cv2.convertScaleAbs(left, alpha=255 / left.max()), image.shape[1::-1])
        shares, unit = cv2.merge([shares] * 3), float(left.max()) / 255
        # Both products come out in units of the most that is left, which keeps them within 8 bits.
        scene = cv2.multiply(image, shares, scale=1 / 255)
        veiled = cv2.convertScaleAbs(shares, alpha=_AIRLIGHT / 255)
        return cv2.addWeighted(scene, 255 * unit, veiled, -255 * unit, _AIRLIGHT)

    def restore(self, image: np.ndarray, level: float) -> np.ndarray:
        return stretched(image)


def _left(image: np.ndarray, level: float, size: Sequence[int]) -> np.ndarray:
    """The share of the contrast that is left at each place of a grid with that width and height."""
    patches = photo_rng(image).uniform(0.7, 1.3, (4, 4)).astype(np.float32)
    return np.exp(-level * cv2.resize(patches, size, interpolation=cv2.INTER_CUBIC))
