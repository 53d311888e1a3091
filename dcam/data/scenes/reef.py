"""The scenes' background and clutter, which say nothing of the class."""

import colorsys

import cv2
import numpy as np

from dcam.data.scenes.canvas import Canvas, ellipse, mix, polar


def colour(hue: float, saturation: float, value: float) -> np.ndarray:
    return 255 * np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value))


def bright_colour(rng: np.random.Generator) -> np.ndarray:
    """Violet through coral to gold."""
    return colour(rng.uniform(-0.2, 0.13), rng.uniform(0.5, 0.72), rng.uniform(0.88, 1))


def water(size: int, rng: np.random.Generator) -> np.ndarray:
    hue = rng.uniform(0.49, 0.58)
    depth = np.linspace(0, 1, 5)[:, None, None] + rng.normal(0, 0.09, (5, 5, 1))
    coarse = (1 - depth) * colour(hue - 0.02, 0.62, 0.72) + depth * colour(hue + 0.06, 0.8, 0.36)
    return cv2.resize(coarse.clip(0, 255).astype(np.uint8), (size, size), interpolation=cv2.INTER_CUBIC)


def scatter(
    canvas: Canvas, centre: np.ndarray, radius: float, rng: np.random.Generator, large_stones: int = 3
) -> None:
    """Draws sand, weed, bubbles and stones. The large stones keep clear of the creature's circle."""
    x = np.linspace(0, 1, 30)
    shore = rng.uniform(0.84, 0.94) + 0.03 * np.sin(rng.uniform(4, 8) * x + rng.uniform(0, 6))
    canvas.fill(np.vstack([np.stack([x, shore], axis=1), (1, 1), (0, 1)]), colour(0.11, 0.3, 0.72))
    for _ in range(rng.integers(4, 8)):
        _weed(canvas, rng)
    for _ in range(rng.integers(6, 12)):
        size = rng.uniform(0.008, 0.022)
        canvas.line(ellipse(rng.random(), rng.random(), size, size), colour(0.52, 0.25, 0.92), 0.004)
    taken = [(centre, radius)]
    for size in [*rng.uniform(0.09, 0.14, large_stones), *rng.uniform(0.025, 0.06, 7)]:
        for spot in rng.uniform(0.05, 0.95, (20, 2)):
            if all(np.hypot(*(spot - other)) > size + reach for other, reach in taken):
                taken.append((spot, size))
                canvas.place(spot, size)
                _stone(canvas, rng)
                break


def _weed(canvas: Canvas, rng: np.random.Generator) -> None:
    along = np.linspace(0, 1, 30)
    x = rng.random() + 0.035 * along**0.5 * np.sin(rng.uniform(6, 12) * along + rng.uniform(0, 6))
    y, width = 1 - rng.uniform(0.3, 0.85) * along, rng.uniform(0.012, 0.026) * np.sqrt(1 - along)
    outline = np.vstack([np.stack([x - width, y], axis=1), np.stack([x + width, y], axis=1)[::-1]])
    canvas.fill(outline, colour(rng.uniform(0.33, 0.46), 0.62, rng.uniform(0.45, 0.7)))


def _stone(canvas: Canvas, rng: np.random.Generator) -> None:
    angles = np.linspace(0, 2 * np.pi, 40)
    radii = 0.92 + sum(rng.uniform(0, 0.2) / k * np.cos(k * angles + rng.uniform(0, 6)) for k in (2, 3, 4))
    outline, paint = polar(angles, np.asarray(radii)), bright_colour(rng)
    canvas.fill(outline, paint)
    canvas.fill(outline * 0.68 - 0.13, mix(paint, (255, 250, 235), 0.22))
