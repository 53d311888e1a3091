"""The scenes' classes: each has its own outline and its own fine texture."""

import numpy as np

from dcam.data.scenes.canvas import Canvas, ellipse, mix, polar

_INK = np.array([25, 30, 55])


def _eye(canvas: Canvas, x: float, y: float, radius: float) -> None:
    canvas.fill(ellipse(x, y, radius, radius), np.array([255, 255, 255]))
    canvas.fill(ellipse(x + radius / 5, y, radius / 2, radius / 2), _INK)


def _fish(canvas: Canvas, colour: np.ndarray, rng: np.random.Generator) -> None:
    """Striped."""
    fin, height = mix(colour, _INK, 0.2), rng.uniform(0.42, 0.55)
    canvas.fill(np.array([(-0.4, 0), (-1, -0.48), (-0.85, 0), (-1, 0.48)]), fin)
    canvas.fill(np.array([(-0.25, -0.3), (-0.15, -height - 0.24), (0.5, -0.35)]), fin)
    canvas.fill(np.array([(-0.05, 0.3), (-0.05, height + 0.2), (0.4, 0.3)]), fin)
    y = np.linspace(-0.6, 0.6, 9)
    stripes = [np.stack([x + 0.3 * y**2, y], axis=1) for x in np.arange(-0.5, 0.5, 0.13)]
    canvas.fill(ellipse(0.2, 0, 0.78, height), colour, stripes)
    _eye(canvas, 0.68, -0.1, 0.1)


def _jellyfish(canvas: Canvas, colour: np.ndarray, rng: np.random.Generator) -> None:
    """Ringed."""
    y = np.linspace(0, 0.95, 20)
    for x in np.linspace(-0.55, 0.55, 6):
        canvas.line(np.stack([x + 0.07 * np.sin(9 * y + rng.uniform(0, 6)), y], axis=1), colour, 0.07)
    dome = polar(np.linspace(-np.pi / 2, np.pi / 2, 30), np.full(30, 0.8)) * (1, rng.uniform(1.0, 1.2))
    x = np.linspace(0.8, -0.8, 49)
    hem = np.stack([x, 0.12 * np.abs(np.sin(x * np.pi * 3.75))], axis=1)
    canvas.fill(
        np.vstack([dome, hem]), colour, [ellipse(0, -0.9, r, 0.75 * r) for r in np.arange(0.2, 1.4, 0.17)]
    )


def _scallop(canvas: Canvas, colour: np.ndarray, rng: np.random.Generator) -> None:
    """Ribbed."""
    hinge, spread = np.array([0, 0.75]), rng.uniform(0.62, 0.75)
    canvas.fill(np.array([(-0.4, 0.45), (0.4, 0.45), (0.33, 0.8), (-0.33, 0.8)]), mix(colour, _INK, 0.2))
    angles = np.linspace(-1, 1, 81)
    rim = polar(angles * spread, 1.5 - 0.25 * angles**2 + 0.07 * np.abs(np.sin(angles * np.pi * 5)))
    ribs = [polar(np.full(2, angle), np.array([0.25, 1.7])) + hinge for angle in angles[::8] * spread]
    canvas.fill(np.vstack([rim, (0, 0)]) + hinge, colour, ribs, 0.035)


def _starfish(canvas: Canvas, colour: np.ndarray, rng: np.random.Generator) -> None:
    """Dotted."""
    angles = np.linspace(0, 2 * np.pi, 121)
    waist = rng.uniform(0.4, 0.48)
    radii = waist + (1.05 - waist) * (1 - np.sqrt(np.sin(2.5 * angles) ** 2 + 0.01) / 1.005) ** 1.3 * 1.15
    grid = np.mgrid[-1:1:0.17, -1:1:0.17].reshape(2, -1).T
    dots = [np.stack([point, point]) for point in grid + rng.normal(0, 0.02, grid.shape)]
    canvas.fill(polar(angles, radii), colour, dots, 0.075)


def _turtle(canvas: Canvas, colour: np.ndarray, rng: np.random.Generator) -> None:
    """Plated."""
    skin, stroke = mix(colour, _INK, 0.2), rng.uniform(0.7, 1.2)
    for side in (-1, 1):
        canvas.fill(ellipse(0.25, 0.62 * side, 0.36, 0.13, -stroke * side), skin)
        canvas.fill(ellipse(-0.62, 0.42 * side, 0.25, 0.11, -0.7 * side), skin)
    canvas.fill(ellipse(0.72, 0, 0.28, 0.2), skin)
    _eye(canvas, 0.8, -0.09, 0.06)
    _eye(canvas, 0.8, 0.09, 0.06)
    hexagon = polar(np.linspace(0, 2 * np.pi, 7), np.full(7, 0.13))
    centres = [
        (0.225 * (column + row % 2 / 2), 0.195 * row) for row in range(-3, 4) for column in range(-4, 4)
    ]
    canvas.fill(ellipse(-0.08, 0, 0.66, 0.53), colour, [hexagon + centre for centre in centres], 0.03)


CREATURES = {
    "fish": _fish,
    "jellyfish": _jellyfish,
    "scallop": _scallop,
    "starfish": _starfish,
    "turtle": _turtle,
}
