"""Privacy mode: what the owner of the clean photos hands to someone who trains without them."""

import dataclasses
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dcam import progress
from dcam.biases import SimulatedBias
from dcam.data import images
from dcam.data.dataset import Dataset, Photos
from dcam.data.example import Example
from dcam.data.writing import write_dataset
from dcam.devices import announce_device
from dcam.errors import DcamError
from dcam.parallel import map_ahead
from dcam.storage import digest
from dcam.training.parts import choose
from dcam.training.plan import Plan, Teacher
from dcam.training.teacher import teacher_answers, warn_if_guessing
from dcam.training.variants import REGULAR, TEACHER, Job
from dcam.training.workbench import Workbench


def write_bundle(plan: Plan, out: Path) -> Dataset:
    """Writes every photo of the plan's dataset, biased, with its labels, level and Unbiased-CAMs."""
    subject, network, bias = plan.subject, plan.subject.network, plan.bias
    if not isinstance(bias, SimulatedBias):
        raise DcamError(f"{plan.dataset.name}: a bundle is made from clean photos and one simulated bias")
    if subject.task == "caption":
        raise DcamError(f"{plan.dataset.name}: a bundle holds labels, and cannot hold captions")
    if bias.levels[0] < 0:
        raise DcamError(f"{bias.name} runs both ways from the clean photo, so it hides nothing in a bundle")
    announce_device()
    if plan.teacher is Teacher.TRAINED:
        _train_teacher(plan)
    # Each photo passes the trunk once, so a cache would only leave their features lying about.
    parts = {split: choose(plan.dataset, [split], subject, 0) for split in plan.dataset.counts}
    plan = dataclasses.replace(plan, parts=parts, settings=dataclasses.replace(plan.settings, cache=False))
    bench = Workbench(plan)
    answers = {part: teacher_answers(plan, bench, part) for part in parts}
    warn_if_guessing(plan, answers)
    # Levels near 0 would hand over the clean photo, so draws start at the weakest level that is named.
    fixed, rng = bias.few_levels(0), np.random.default_rng(plan.settings.seed)

    def biased(example: Example, clean: np.ndarray, level: float) -> bytes:
        pixels = bias.apply(clean, level)
        if np.array_equal(pixels, clean) and np.ptp(clean, axis=(0, 1)).any():
            raise DcamError(f"{example.name}: {bias.describe(level)} leaves it clean; name stronger --levels")
        return images.encode(pixels)

    def make(job: tuple[str, int, int, float]) -> tuple[str, Example]:
        split, number, position, level = job
        example, labels = parts[split][position], parts[split].labels[position]
        clean = images.decode(example.image)
        bar.update()
        return split, Example(
            name=f"{split}/{number:07}",
            labels=tuple(labels[labels >= 0].tolist()),
            image=biased(example, clean, level),
            degraded=tuple(biased(example, clean, each) for each in fixed if split == "test"),
            level=level,
            cams=answers[split].cams[position, labels >= 0],
        )

    def jobs() -> Iterator[tuple[str, int, int, float]]:
        for split, photos in parts.items():
            for number, position in enumerate(_secret_order(photos, plan.settings.seed)):
                yield split, number, position, float(np.float32(rng.uniform(fixed[0], fixed[-1])))

    facts = {
        "bias": bias.config(),
        "cam_size": list(network.cam_size),
        "method": subject.method,
        "backbone": None if subject.is_trained else subject.backbone,
    }
    with progress.bar("Writing the bundle", sum(plan.dataset.counts.values())) as bar:
        return write_dataset(
            out,
            map_ahead(make, jobs(), 2 * (os.cpu_count() or 1)),
            name="bundle",
            classes=subject.classes,
            task=subject.task,
            extra={"bundle": facts},
        )


def _secret_order(photos: Photos, seed: int) -> np.ndarray:
    """A shuffle that the owner can repeat, but that nobody can undo without the clean photos."""
    return np.argsort([digest(seed, np.frombuffer(photos[n].image, np.uint8)) for n in range(len(photos))])


def _train_teacher(plan: Plan) -> None:
    network, bench, seed = plan.subject.network, Workbench(plan), plan.settings.seed
    bench.new_head(seed, 0.0)
    job = Job((TEACHER,), 0.0)
    train, validation = (bench.supervised(job, part, seed, None) for part in ("train", "validation"))
    with tempfile.TemporaryDirectory() as scratch:
        outcome = bench.trainer.fit(job, train, validation, seed, Path(scratch, "state"), REGULAR)
    network.set_weights(outcome.kept[REGULAR])
