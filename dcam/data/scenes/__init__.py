"""The built-in scenes: one sea creature among weed and stones.

Colour, size, turn and place are drawn without regard to the class, which shows only in outline and fine
texture. Blur wipes out the texture and leaves the creature one blob among several of like size and colour.
"""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from dcam.data import images
from dcam.data.dataset import Dataset
from dcam.data.example import Example
from dcam.data.scenes import creatures, described, reef
from dcam.data.scenes.canvas import Canvas
from dcam.data.scenes.landmarks import LANDMARKS
from dcam.data.writing import write_dataset
from dcam.errors import check_choice
from dcam.io import progress
from dcam.io.parallel import map_ahead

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


def _plain(name: str, label: int, rng: np.random.Generator) -> Example:
    picture, mask = draw(label, rng)
    return Example(name, (label,), images.encode(picture), mask=images.encode(mask))


def _close_up(name: str, label: int, rng: np.random.Generator) -> Example:
    """32 pixels around the creature, to stand in for CIFAR-10."""
    picture, mask = draw(label, rng)
    side = SIZE * 5 // 8
    top, left = (
        (np.argwhere(mask).mean(axis=0) - side / 2 + rng.normal(0, 8, 2)).clip(0, SIZE - side).astype(int)
    )
    small = cv2.resize(picture[top : top + side, left : left + side], (32, 32), interpolation=cv2.INTER_AREA)
    return Example(name, (label,), images.encode(small))


def _captioned(name: str, label: int, rng: np.random.Generator) -> Example:
    colour, landmark = (str(rng.choice(list(choices))) for choices in (described.HUES, LANDMARKS))
    picture = described.draw(CLASSES[label], colour, [landmark], SIZE, rng)
    return Example(
        name, (), images.encode(picture), captions=(described.caption(CLASSES[label], colour, landmark),)
    )


def _attributed(name: str, label: int, rng: np.random.Generator) -> Example:
    present = rng.random(len(LANDMARKS)) < 0.3
    present[label : label + 1] = True  # So that a small dataset has each attribute too.
    names = [landmark for landmark, is_there in zip(LANDMARKS, present, strict=True) if is_there]
    day = described.draw(str(rng.choice(CLASSES)), str(rng.choice(list(described.HUES))), names, SIZE, rng)
    night = images.encode(described.night(day, rng))
    return Example(name, tuple(np.flatnonzero(present).tolist()), images.encode(day), degraded=(night,))


@dataclasses.dataclass(frozen=True)
class Kind:
    make: Callable[[str, int, np.random.Generator], Example]
    task: str = "single_label"
    classes: tuple[str, ...] = tuple(CLASSES)
    labels: tuple[int, ...] = (0, 1, 2, 3, 4)
    """The pictures take these creatures in turn."""
    times: int = 1
    """A multiple of the default number of pictures."""


KINDS = {
    "scenes": Kind(_plain),
    "scenes-imbalanced": Kind(_plain, labels=(0, 1, 2, 3, 4, *[0] * 7, *[1] * 4, *[2] * 3, 3)),
    "scenes-captions": Kind(_captioned, "caption", ()),
    "scenes-attributes": Kind(_attributed, "multi_label", tuple(LANDMARKS)),
    "scenes-small": Kind(_close_up, times=5),
}


def prepare(
    out: Path,
    train_per_class: int | None = None,
    test_per_class: int | None = None,
    seed: int = 0,
    kind: str = "scenes",
) -> Dataset:
    check_choice("kind", kind, KINDS)
    way = KINDS[kind]
    counts = {"train": train_per_class or 80 * way.times, "test": test_per_class or 40 * way.times}

    def make(job: tuple[str, int]) -> tuple[str, Example]:
        split, number = job
        label = way.labels[number % len(way.labels)]
        folder = f"{split}/{CLASSES[label]}" if way.task == "single_label" else split
        bar.update()
        rng = np.random.default_rng([seed, split == "test", number])
        return split, way.make(f"{folder}/{number:05}.png", label, rng)

    jobs = ((split, number) for split, count in counts.items() for number in range(count * len(CLASSES)))
    with progress.bar("Drawing scenes", sum(counts.values()) * len(CLASSES)) as bar:
        examples = map_ahead(make, jobs, 2 * (os.cpu_count() or 1))
        extra = {"night": True} if way.make is _attributed else None
        return write_dataset(out, examples, name=kind, classes=way.classes, task=way.task, extra=extra)
