"""Drawing in a figure's own coordinates, where it fills the unit circle and y points down."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

_SHIFT = 3  # OpenCV takes coordinates in eighths of a pixel.


def ellipse(x: float, y: float, width: float, height: float, turn: float = 0.0) -> np.ndarray:
    """An outline with these half-axes."""
    angles = np.linspace(0, 2 * np.pi, 40)
    points = (width * np.cos(angles) + 1j * height * np.sin(angles)) * np.exp(1j * turn)
    return np.stack([x + points.real, y + points.imag], axis=1)


def polar(angles: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Points at these angles, clockwise from straight up."""
    return np.stack([radii * np.sin(angles), -radii * np.cos(angles)], axis=1)


def mix(
    colour: Sequence[float] | np.ndarray, other: Sequence[float] | np.ndarray, share: float
) -> np.ndarray:
    return (1 - share) * np.asarray(colour) + share * np.asarray(other)


class Canvas:
    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self.start_mask()
        self.place(np.zeros(2), 1.0)

    def start_mask(self) -> None:
        """From here on, `mask` records what is drawn."""
        self.mask = np.zeros(self.pixels.shape[:2], np.uint8)

    def place(self, centre: np.ndarray, radius: float, turn: float = 0.0, mirrored: bool = False) -> None:
        """Sets where the next figure goes, in shares of the picture's side."""
        self._origin, self._scale = centre * len(self.pixels), radius * len(self.pixels)
        cos, sin = np.cos(turn), np.sin(turn)
        self._matrix = np.diag([-1 if mirrored else 1, 1]) @ [[cos, sin], [-sin, cos]] * self._scale

    def _points(self, points: Iterable[Sequence[float]] | np.ndarray) -> list[np.ndarray]:
        return [np.rint((np.array(points) @ self._matrix + self._origin) * 2**_SHIFT).astype(np.int32)]

    def _stroke(self, target: np.ndarray, points: np.ndarray, colour: list[float], width: float) -> None:
        thickness = max(1, round(width * self._scale))
        cv2.polylines(target, self._points(points), False, colour, thickness, cv2.LINE_AA, _SHIFT)

    def line(self, points: np.ndarray, colour: np.ndarray, width: float) -> None:
        self._stroke(self.pixels, points, colour.tolist(), width)
        self._stroke(self.mask, points, [255], width)

    def fill(
        self, outline: np.ndarray, colour: np.ndarray, texture: Iterable[np.ndarray] = (), width: float = 0.04
    ) -> None:
        """Fills an outline. `texture` is pale strokes of this width, clipped to it."""
        cv2.fillPoly(self.pixels, self._points(outline), colour.tolist(), cv2.LINE_AA, _SHIFT)
        cv2.fillPoly(self.mask, self._points(outline), [255], cv2.LINE_AA, _SHIFT)
        if strokes := list(texture):
            inside, textured = np.zeros_like(self.mask), self.pixels.copy()
            cv2.fillPoly(inside, self._points(outline), [255], cv2.LINE_8, _SHIFT)
            for points in strokes:
                self._stroke(textured, points, mix(colour, (255, 250, 235), 0.75).tolist(), width)
            cv2.copyTo(textured, inside, self.pixels)
