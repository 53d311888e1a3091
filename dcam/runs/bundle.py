"""Privacy mode: what the owner of the clean photos hands to someone who trains without them."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from dcam.biases import SimulatedBias
from dcam.biases.restoring import Restored
from dcam.data import images
from dcam.data.dataset import Dataset, Photos
from dcam.data.example import Example
from dcam.data.feeding import WHOLE
from dcam.data.named_photos import spread
from dcam.data.writing import write_dataset
from dcam.errors import DcamError
from dcam.evaluation.predictor import Predictor
from dcam.features.sources import FeatureSources
from dcam.graph.grid import covering
from dcam.io import progress
from dcam.io.devices import announce_device
from dcam.io.digest import digest
from dcam.io.parallel import map_ahead
from dcam.io.storage import staged
from dcam.report.contact_sheet import sheet, thumbnail, tile
from dcam.runs.jobs import trainers_for
from dcam.runs.plan import TrainingPlan
from dcam.runs.splits import choose
from dcam.runs.targets import warn_if_guessing
from dcam.runs.teacher_labels import labelled_by

_SHOWN_PHOTOS = 18


def write_bundle(plan: TrainingPlan, out: Path, sheet_file: Path) -> Dataset:
    """Writes every photo of the plan's dataset, biased, with its labels, level and Unbiased-CAMs."""
    model, network, bias = plan.model, plan.model.network, plan.bias
    if not isinstance(bias, SimulatedBias):
        raise DcamError(f"{plan.dataset.name}: a bundle is made from clean photos and one simulated bias")
    if not model.task.classifies:
        raise DcamError(f"{plan.dataset.name}: a bundle holds labels, and not {model.task.outputs}")
    if bias.levels[0] < 0:
        raise DcamError(f"{bias.name} runs both ways from the clean photo, so it hides nothing in a bundle")
    announce_device(plan.settings.precision)
    seed, trainer = plan.settings.seed, trainers_for(plan)[0]
    plan.teacher.prepare(trainer, plan.recipe, seed, lambda own, job: own.fit(job, seed).kept)
    splits = {name: choose(plan.dataset, [name], model, 0) for name in plan.dataset.counts}
    # Each photo passes the trunk once, so a cache would only leave their features lying about.
    uncached = FeatureSources(network.trunk, splits, bias, dataclasses.replace(plan.settings, cache=False))
    predict = Predictor(network, uncached)
    targets = {name: plan.teacher.targets(predict, name) for name in splits}
    if plan.dataset.has_labels:
        warn_if_guessing(model, targets["train"], splits["train"], [])
    else:
        splits = {name: labelled_by(targets[name], photos) for name, photos in splits.items()}
    # Only the same backbone shares the teacher's grid. For any other student, the maps must cover the photo.
    box = network.cam_box if model.is_trained else WHOLE
    # Levels near 0 would hand over the clean photo, so draws start at the weakest level that is named.
    fixed, rng = bias.few_levels(0), np.random.default_rng(seed)

    def biased(example: Example, clean: np.ndarray, level: float) -> bytes:
        pixels = bias.apply(clean, level)
        if np.array_equal(pixels, clean) and np.ptp(clean, axis=(0, 1)).any():
            raise DcamError(f"{example.name}: {bias.describe(level)} leaves it clean; name stronger --levels")
        return images.encode(pixels)

    def make(job: tuple[str, int, int, float]) -> tuple[str, Example]:
        split, number, position, level = job
        example, labels = splits[split][position], splits[split].labels[position]
        clean = images.decode(example.image)
        bar.update()
        return split, Example(
            name=f"{split}/{number:07}",
            labels=tuple(labels[labels >= 0].tolist()),
            image=biased(example, clean, level),
            degraded=tuple(biased(example, clean, each) for each in fixed if split == "test"),
            level=level,
            cams=covering(
                targets[split].cams[position, labels >= 0],
                network.cam_size,
                model.feeding.box_in_photo(box, clean.shape[:2], network.image_size),
            ),
        )

    def jobs() -> Iterator[tuple[str, int, int, float]]:
        for split, photos in splits.items():
            for number, position in enumerate(_secret_order(photos, seed)):
                yield split, number, position, float(np.float32(rng.uniform(fixed[0], fixed[-1])))

    facts = {
        "bias": bias.config(),
        "cam_size": list(network.cam_size),
        "method": model.method,
        "backbone": None if model.is_trained else model.backbone,
    }
    with (
        staged(sheet_file) as draft,
        progress.bar("Writing the bundle", sum(plan.dataset.counts.values())) as bar,
    ):
        _exposure(splits["train"], bias, fixed[0]).save(draft, "PNG")
        return write_dataset(
            out,
            map_ahead(make, jobs(), 2 * (os.cpu_count() or 1)),
            name="bundle",
            classes=model.classes,
            task=model.task.name,
            extra={"bundle": facts},
        )


def _exposure(photos: Photos, bias: SimulatedBias, level: float) -> Image.Image:
    """Some photos at the level, each beside what a recipient could make of it with a classical repair."""
    views = {bias.describe(level): bias} | ({"The same, repaired": Restored(bias)} if bias.repair else {})
    return sheet(
        [
            tile(thumbnail(view.render(photos[position], level)), caption)
            for position in spread(range(len(photos)), _SHOWN_PHOTOS)
            for caption, view in views.items()
        ]
    )


def _secret_order(photos: Photos, seed: int) -> np.ndarray:
    """A shuffle that the owner can repeat, but that nobody can undo without the clean photos."""
    return np.argsort([digest(seed, np.frombuffer(photos[n].image, np.uint8)) for n in range(len(photos))])
