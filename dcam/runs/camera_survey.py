"""Reading a camera's photos and finding their faults, for `dcam check` and `dcam train --camera`."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from dcam import cluster, progress
from dcam.biases.camera import Camera, Faults
from dcam.data.dataset import Dataset
from dcam.data.named_photos import named_photos, readable, require_present
from dcam.errors import DcamError
from dcam.runs.earlier_run import EarlierRun
from dcam.runs.plan import TrainingPlan
from dcam.storage import digest
from dcam.training.diagnosis import FEWEST_CLEAN_PHOTOS, Diagnosis

Item = TypeVar("Item")
_MOST_READ_FOR_TRAINING, _MOST_KEPT = 500, 100


def camera_files(paths: Sequence[Path]) -> list[Path]:
    """Each photo among the files and in the folders, once."""
    require_present(paths)
    return list(named_photos(paths))


def survey(files: Sequence[Path], clean: Dataset, side: int, strict: bool) -> dict[Path, dict[str, float]]:
    """The faults of each photo that can be read. They are learned from the training split of `clean`."""
    if clean.bundle:
        raise DcamError(f"{clean.name}: is a privacy bundle, but a camera is compared with clean photos")
    if clean.counts["train"] < FEWEST_CLEAN_PHOTOS:
        raise DcamError(
            f"{clean.name}: has {clean.counts['train']} training photos; it takes at least "
            f"{FEWEST_CLEAN_PHOTOS}, and better hundreds, to learn what clean ones look like"
        )
    read: list[Path] = []

    def images() -> Iterator[np.ndarray]:
        for file, image in readable(files, strict, "Checking"):
            read.append(file)
            yield image

    faults = Diagnosis(clean.split("train"), side).faults(images())
    return dict(zip(read, faults, strict=True))


def faulty_sample(faults: Sequence[Faults]) -> list[Faults]:
    return _spread([each for each in faults if each], _MOST_KEPT)


def for_camera(plan: TrainingPlan, folder: Path, strict: bool, earlier: EarlierRun) -> TrainingPlan:
    """The plan, with the faults of the photos in `folder`. A resumed run keeps those that it first found."""
    if not isinstance(plan.bias, Camera):
        raise DcamError(f"camera chooses the faults itself, so the bias cannot be {plan.bias.name}")
    levels, files = plan.bias.levels, _spread(camera_files([folder]), _MOST_READ_FOR_TRAINING)
    contents = (digest(np.fromfile(file, np.uint8)) for file in files if file.is_file())
    fingerprint, before = digest(*contents), earlier.record.get("settings", {}).get("bias", {})
    if before.get("camera_fingerprint") == fingerprint:
        measured = before["measured"]
    else:
        found = survey(files, plan.dataset, max(plan.model.network.image_size), strict)
        # Processors round differently, so all workers take the chief's findings.
        text = cluster.gather({"text": json.dumps(faulty_sample(list(found.values())))})[0]["text"]
        if not (measured := json.loads(str(text))):
            raise DcamError(
                f"{folder}: its {len(found)} photos look clean, so there is no fault to train for"
            )
        progress.log.info(
            "Camera    %d of %d photos have a fault", sum(map(bool, found.values())), len(found)
        )
    note = "The faults are those found in the camera's photos. A severity of 1 is as bad as those."
    return dataclasses.replace(plan, bias=Camera(levels, measured, fingerprint), notes=(*plan.notes, note))


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count`, at even steps."""
    return [items[n * len(items) // count] for n in range(count)] if len(items) > count else list(items)
