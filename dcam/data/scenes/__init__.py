"""The built-in scenes: one sea creature among weed and stones.

Colour, size, turn and place are drawn without regard to the class, which shows only in outline and fine
texture. Blur wipes out the texture and leaves the creature one blob among several of like size and colour.
"""

import os
from pathlib import Path

import cv2
import numpy as np

from dcam import progress
from dcam.data import images
from dcam.data.dataset import Dataset
from dcam.data.example import Example
from dcam.data.scenes import creatures, reef
from dcam.data.scenes.canvas import Canvas
from dcam.data.writing import write_dataset
from dcam.parallel import map_ahead

EDITION = 1  # Names the cached copy: raise it with any change to the drawing.
SIZE = 224
CLASSES = sorted(creatures.CREATURES)


def draw(label: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """An RGB picture, and the boolean mask of its creature."""
    canvas = Canvas(reef.water(2 * SIZE, rng))  # Drawn at twice the size, for smooth edges.
    radius = rng.uniform(0.19, 0.25)
    centre = rng.uniform(0.85 * radius, 1 - 0.85 * radius, 2)
    reef.scatter(canvas, centre, radius, rng)
    canvas.place(centre, radius, rng.uniform(-0.7, 0.7), mirrored=rng.random() < 0.5)
    canvas.start_mask()
    creatures.CREATURES[CLASSES[label]](canvas, reef.bright_colour(rng), rng)
    picture, mask = (
        cv2.resize(a, (SIZE, SIZE), interpolation=cv2.INTER_AREA) for a in (canvas.pixels, canvas.mask)
    )
    return picture, mask > 127


def prepare(out: Path, train_per_class: int = 80, test_per_class: int = 40, seed: int = 0) -> Dataset:
    counts = {"train": train_per_class * len(CLASSES), "test": test_per_class * len(CLASSES)}

    def make(job: tuple[str, int]) -> tuple[str, Example]:
        split, number = job
        label = number % len(CLASSES)
        picture, mask = draw(label, np.random.default_rng([seed, split == "test", number]))
        name = f"{split}/{CLASSES[label]}/{number:05}.png"
        bar.update()
        return split, Example(name, (label,), images.encode(picture), mask=images.encode(mask))

    jobs = ((split, number) for split, count in counts.items() for number in range(count))
    with progress.bar("Drawing scenes", sum(counts.values())) as bar:
        examples = map_ahead(make, jobs, 2 * (os.cpu_count() or 1))
        return write_dataset(out, examples, name="scenes", classes=CLASSES)
