"""Gaussian blur."""

import cv2
import numpy as np

from dcam.biases.bias import SimulatedBias, in_pixels
from dcam.biases.restoring import deconvolved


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

    def restore(self, image: np.ndarray, level: float) -> np.ndarray:
        return deconvolved(image, lambda point: self.degrade(point, level))
