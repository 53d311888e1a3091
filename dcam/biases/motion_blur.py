"""Motion blur."""

import cv2
import numpy as np

from dcam.biases.bias import SimulatedBias, in_pixels, photo_rng


class MotionBlur(SimulatedBias):
    """The level is the streak's length, in thousandths of the longer side. Its direction is random."""

    name = "motion_blur"
    axis_label = "Streak length"
    symbol = "streak"
    levels: tuple[float, ...] = (0.0, 40.0, 80.0, 120.0, 160.0)
    limits = (0.0, 500.0)

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        length, angle = in_pixels(image, level), photo_rng(image).uniform(0, np.pi)
        along = np.linspace(-length / 2, length / 2, 4 * int(length) + 8)
        cells = np.arange(-np.ceil(length / 2), np.ceil(length / 2) + 1)
        # Each point of the streak is shared among its four nearest pixels.
        rows, columns = (
            (1 - np.abs(cells[:, None] - along * slope)).clip(0) for slope in (np.sin(angle), np.cos(angle))
        )
        return cv2.filter2D(image, -1, rows @ columns.T / len(along), borderType=cv2.BORDER_REFLECT)
