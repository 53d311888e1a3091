"""Gaussian blur."""

import cv2
import numpy as np

from dcam.biases.bias import SimulatedBias


class Blur(SimulatedBias):
    """σ is in thousandths of the photo's longer side, so a level looks the same at any resolution."""

    name = "blur"
    axis_label = "Blur σ"
    symbol = "σ"
    levels: tuple[float, ...] = (0.0, 8.0, 16.0, 24.0, 32.0)
    limits = (0.0, 250.0)

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        sigma = level * max(image.shape[:2]) / 1000
        return cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REFLECT)
