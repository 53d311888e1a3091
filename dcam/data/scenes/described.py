"""Scenes with landmarks, and their captions and night frames."""

from collections.abc import Sequence

import cv2
import numpy as np

from dcam.data.scenes import creatures, reef
from dcam.data.scenes.canvas import Canvas
from dcam.data.scenes.landmarks import LANDMARKS

HUES = {"violet": -0.25, "pink": -0.09, "orange": 0.06, "yellow": 0.15}
_PHRASES = {"anchor": "an anchor", "chest": "a chest", "coral": "some coral", "shoal": "a shoal"}


def draw(
    creature: str, colour: str, landmarks: Sequence[str], size: int, rng: np.random.Generator
) -> np.ndarray:
    """Where each figure stands says nothing of what it is."""
    canvas = Canvas(reef.water(2 * size, rng))
    if len(landmarks) < 2:
        angle = rng.uniform(0, 2 * np.pi)
        spots, radius = 0.5 + np.outer([0.25, -0.25], [np.cos(angle), np.sin(angle)]), 0.22
    else:
        corners = [(0.22, 0.22), (0.78, 0.22), (0.5, 0.5), (0.22, 0.78), (0.78, 0.78)]
        spots, radius = rng.permutation(corners) + rng.uniform(-0.03, 0.03, (5, 2)), 0.18
    reef.scatter(canvas, spots[0], radius, rng, large_stones=0)
    for name, spot in zip(landmarks, spots[1:], strict=False):
        canvas.place(spot, radius, rng.uniform(-0.3, 0.3), mirrored=rng.random() < 0.5)
        LANDMARKS[name](canvas, rng)
    canvas.place(spots[0], radius, rng.uniform(-0.7, 0.7), mirrored=rng.random() < 0.5)
    creatures.CREATURES[creature](
        canvas, reef.colour(HUES[colour] + rng.uniform(-0.02, 0.02), 0.66, 0.95), rng
    )
    return cv2.resize(canvas.pixels, (size, size), interpolation=cv2.INTER_AREA)


def caption(creature: str, colour: str, landmark: str) -> str:
    return f"{'an' if colour == 'orange' else 'a'} {colour} {creature} near {_PHRASES[landmark]}"


def night(day: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The same view in faint blue light, with a lamp's glow, shining plankton and a sensor's noise."""
    side = len(day)
    rows, columns = np.indices(day.shape[:2]) / side - rng.random((2, 1, 1))
    lamp = np.exp(-(rows**2 + columns**2) / rng.uniform(0.01, 0.03))[..., None]
    sparks = np.zeros(day.shape[:2], np.float32)
    sparks[tuple(rng.integers(side, size=(2, 40)))] = rng.uniform(4, 14, 40)
    glow = cv2.GaussianBlur(sparks, (0, 0), side / 180)[..., None] * (110, 255, 220)
    moonlit = (0.3 * day + 0.7 * day.mean(axis=2, keepdims=True)) * (0.11, 0.15, 0.27)
    pixels = moonlit + lamp * (0.45 * day + (110, 85, 30)) + glow + rng.normal(0, 4, day.shape)
    return pixels.clip(0, 255).astype(np.uint8)
