"""What a scene may hold beside its creature: the attributes, and the last words of a caption."""

import numpy as np

from dcam.data.scenes.canvas import Canvas, ellipse, mix, polar

_DARK = np.array([35, 38, 52])


def _anchor(canvas: Canvas, rng: np.random.Generator) -> None:
    iron = mix(_DARK, (200, 205, 215), rng.uniform(0, 0.25))
    canvas.line(np.array([(0, -0.6), (0, 0.9)]), iron, 0.16)
    canvas.line(np.array([(-0.42, -0.36), (0.42, -0.36)]), iron, 0.13)
    canvas.line(ellipse(0, -0.78, 0.18, 0.18), iron, 0.1)
    canvas.line(polar(np.linspace(1.75, 4.53, 20), np.full(20, 0.76)) + np.array([0, 0.15]), iron, 0.16)
    for side in (-1, 1):
        canvas.fill(np.array([(0.8, -0.02), (0.98, 0.45), (0.52, 0.35)]) * (side, 1), iron)


def _chest(canvas: Canvas, rng: np.random.Generator) -> None:
    wood, brass = mix((140, 85, 45), _DARK, rng.uniform(0, 0.35)), np.array([235, 195, 80])
    lid = polar(np.linspace(-np.pi / 2, np.pi / 2, 20), np.full(20, 0.8)) * (1, 0.65) - (0, 0.1)
    planks = [np.array([(-1, y), (1, y)]) for y in np.arange(-0.5, 0.6, 0.2)]
    canvas.fill(np.vstack([lid, (0.8, 0.6), (-0.8, 0.6)]), wood, planks, 0.02)
    for ends in ([(-0.5, -0.46), (-0.5, 0.58)], [(0.5, -0.46), (0.5, 0.58)], [(-0.78, -0.1), (0.78, -0.1)]):
        canvas.line(np.array(ends), brass, 0.09)
    canvas.fill(ellipse(0, 0, 0.14, 0.18), brass)


def _coral(canvas: Canvas, rng: np.random.Generator) -> None:
    colour = mix((255, 235, 225), (240, 120, 120), rng.random())

    def branch(start: np.ndarray, angle: float, depth: int) -> None:
        end = start + polar(np.array([angle]), np.array([0.55 * 0.8**depth]))[0]
        canvas.line(np.stack([start, end]), colour, 0.16 * 0.76**depth)
        for turn in (-0.5, 0.5) if depth < 4 else ():
            branch(end, angle + turn + rng.normal(0, 0.12), depth + 1)

    branch(np.array([0, 0.9]), 0, 0)


def _shoal(canvas: Canvas, rng: np.random.Generator) -> None:
    silver = mix((225, 235, 245), (150, 190, 215), rng.random())
    for y in np.arange(-0.72, 0.8, 0.24):
        for x in np.arange(-0.75, 0.8, 0.5) + rng.uniform(-0.15, 0.15):
            if np.hypot(x, y) < 0.85:
                canvas.fill(ellipse(x, y, 0.16, 0.06), silver)
                canvas.fill(np.array([(x - 0.12, y), (x - 0.26, y - 0.08), (x - 0.26, y + 0.08)]), silver)


LANDMARKS = {"anchor": _anchor, "chest": _chest, "coral": _coral, "shoal": _shoal}
