"""Pixelation."""

import cv2
import numpy as np

from dcam.biases.bias import SimulatedBias, in_pixels


class Pixelation(SimulatedBias):
    """The level is a block's side, in thousandths of the longer side. A whole number of blocks fits."""

    name = "pixelation"
    axis_label = "Block size"
    symbol = "block"
    levels: tuple[float, ...] = (0.0, 20.0, 40.0, 60.0, 80.0)
    limits = (0.0, 500.0)

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        block, size = max(1.0, in_pixels(image, level)), image.shape[1::-1]
        blocks = [max(1, round(side / block)) for side in size]
        means = cv2.resize(image, blocks, interpolation=cv2.INTER_AREA)
        return cv2.resize(means, size, interpolation=cv2.INTER_NEAREST_EXACT)

    degrade_8_bits = degrade  # OpenCV keeps the type, and rounds.
