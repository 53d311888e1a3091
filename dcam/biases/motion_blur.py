"""Motion blur."""

from typing import NamedTuple

import cv2
import numpy as np

from dcam.biases.bias import SimulatedBias, in_pixels, photo_rng

_FEWEST_DOUBLED = 25
_SLACK = 4  # The pixels by which rounded shifts may stray from the streak.


class MotionBlur(SimulatedBias):
    """The level is the streak's length, in thousandths of the longer side. Its direction is random."""

    name = "motion_blur"
    axis_label = "Streak length"
    symbol = "streak"
    levels: tuple[float, ...] = (0.0, 40.0, 80.0, 120.0, 160.0)
    limits = (0.0, 500.0)

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        streak = _streak(image, level)
        along = np.linspace(-0.5, 0.5, 4 * int(np.hypot(*streak)) + 8)
        return cv2.filter2D(image, -1, path_kernel(along[:, None] * streak), borderType=cv2.BORDER_REFLECT)

    def degrade_8_bits(self, image: np.ndarray, level: float) -> np.ndarray:
        """A long streak is summed by doubling: two shifted copies of a sum make one of twice the length.

        Whole pixels stand in for the line, which moves the sharpest edges by a fraction of a pixel.
        """
        streak, (height, width) = _streak(image, level), image.shape[:2]
        count = int(np.abs(streak).max()) | 1  # An odd number of whole pixels has a middle one.
        if count < _FEWEST_DOUBLED:
            return super().degrade_8_bits(image, level)
        step = streak / np.abs(streak).max()
        down, right = (np.ceil(np.abs(step) * count / 2).astype(int) + _SLACK).tolist()
        padded = cv2.copyMakeBorder(image, down, down, right, right, cv2.BORDER_REFLECT)
        strides = np.array(padded.strides[:2])
        single = _Sum(padded.ravel(), 1, np.zeros(2))
        total = single._replace(values=single.values.astype(np.uint16 if count * 255 < 2**16 else np.float32))
        for bit in f"{count:b}"[1:]:
            total = _joined(total, total, step, strides)
            total = _joined(total, single, step, strides) if bit == "1" else total
        from_corner = total.values[int(((down, right) - np.rint(total.centre)) @ strides) :]
        rows = np.lib.stride_tricks.sliding_window_view(from_corner, 3 * width)[:: strides[0]][:height]
        return cv2.convertScaleAbs(rows, alpha=1 / count).reshape(image.shape)


class _Sum(NamedTuple):
    """Shifted copies of a photo, added up. It is flattened, so that a shift along both axes is one offset."""

    values: np.ndarray
    copies: int
    centre: np.ndarray
    """The copies' mean shift, in rows and columns."""


def _joined(total: _Sum, added: _Sum, step: np.ndarray, strides: np.ndarray) -> _Sum:
    """The sum whose streak is `total`'s and then `added`'s. It overwrites `total`, as new memory is slow."""
    first, second, copies = total, added, total.copies + added.copies
    shift = np.rint(first.centre + step * copies / 2 - second.centre)
    if shift @ strides < 0:
        first, second, shift = second, first, -shift
    later = second.values[int(shift @ strides) :][: len(first.values)]
    earlier = first.values[: len(later)]
    centre = (first.centre * first.copies + (second.centre + shift) * second.copies) / copies
    return _Sum(np.add(earlier, later, out=earlier if first is total else later), copies, centre)


def _streak(image: np.ndarray, level: float) -> np.ndarray:
    """How many pixels it runs down and to the right."""
    angle = photo_rng(image).uniform(0, np.pi)
    return in_pixels(image, level) * np.array([np.sin(angle), np.cos(angle)])


def path_kernel(points: np.ndarray) -> np.ndarray:
    """From (N, 2) points around the origin. Each is shared among its four nearest pixels."""
    cells = np.arange(-(reach := np.ceil(np.abs(points).max())), reach + 1)
    rows, columns = ((1 - np.abs(cells[:, None] - along)).clip(0) for along in points.T)
    return rows @ columns.T / len(points)
