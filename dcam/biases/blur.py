"""Gaussian blur."""

import cv2
import numpy as np

from dcam.biases.bias import SimulatedBias, in_pixels
from dcam.biases.restoring import deconvolved
from dcam.biases.shortcuts import filtered_small, pyramid_variance

_LEAST_SMALL_SIGMA = 2.2


class Blur(SimulatedBias):
    """The level is σ, in thousandths of the longer side."""

    name = "blur"
    axis_label = "Blur σ"
    symbol = "σ"
    levels: tuple[float, ...] = (0.0, 8.0, 16.0, 24.0, 32.0)
    limits = (0.0, 250.0)
    repair = "a Wiener deconvolution that is told the blur"

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        return cv2.GaussianBlur(image, (0, 0), in_pixels(image, level), borderType=cv2.BORDER_REFLECT)

    def degrade_8_bits(self, image: np.ndarray, level: float) -> np.ndarray:
        """It stays within one grey level of the exact result."""
        sigma = in_pixels(image, level)
        if not (halvings := int(np.log2(max(1, sigma / _LEAST_SMALL_SIGMA)))):
            return super().degrade_8_bits(image, level)
        rest = np.sqrt(sigma**2 - pyramid_variance(halvings)) / 2**halvings
        return filtered_small(
            image, halvings, 3.3 * sigma, lambda small: cv2.GaussianBlur(small, (0, 0), rest)
        )

    def restore(self, image: np.ndarray, level: float) -> np.ndarray:
        return deconvolved(image, lambda point: self.degrade(point, level))
