"""A lens out of focus."""

import cv2
import numpy as np

from dcam.biases.bias import SimulatedBias, in_pixels
from dcam.biases.restoring import deconvolved
from dcam.biases.shortcuts import filtered_small, pyramid_variance

_LEAST_SMALL_RADIUS = 4.5


class Defocus(SimulatedBias):
    """The level is the radius of the disc that a point becomes, in thousandths of the longer side."""

    name = "defocus"
    axis_label = "Defocus radius"
    symbol = "radius"
    levels: tuple[float, ...] = (0.0, 15.0, 30.0, 45.0, 60.0)
    limits = (0.0, 250.0)
    repair = "a Wiener deconvolution that is told the blur"

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        return _through_disc(image, in_pixels(image, level))

    def degrade_8_bits(self, image: np.ndarray, level: float) -> np.ndarray:
        """The disc's rim is a little softer, and its spread the same."""
        radius = in_pixels(image, level)
        if not (halvings := int(np.log2(max(1, radius / _LEAST_SMALL_RADIUS)))):
            return super().degrade_8_bits(image, level)
        rest = np.sqrt(radius**2 - 4 * pyramid_variance(halvings)) / 2**halvings
        return filtered_small(image, halvings, radius, lambda small: _through_disc(small, rest))

    def restore(self, image: np.ndarray, level: float) -> np.ndarray:
        return deconvolved(image, lambda point: self.degrade(point, level))


def _through_disc(image: np.ndarray, radius: float) -> np.ndarray:
    cells = np.arange(-np.ceil(radius), np.ceil(radius) + 1)
    disc = (radius + 0.5 - np.hypot(cells[:, None], cells)).clip(0, 1)  # A soft rim, so no level jumps.
    return cv2.filter2D(image, -1, disc / disc.sum(), borderType=cv2.BORDER_REFLECT)
