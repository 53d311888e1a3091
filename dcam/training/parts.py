"""Which photos a run trains, validates and tests on. They are the same for every seed and variant."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from dcam.data import splitting
from dcam.data.dataset import Dataset, Photos
from dcam.errors import DcamError, some
from dcam.training.settings import Settings


def choose_parts(dataset: Dataset, classes: Sequence[str], settings: Settings) -> dict[str, Photos]:
    """Labels are renumbered to the order of `classes`."""
    train = choose(dataset, ["train"], classes, settings.train_photos, at_least=2)
    if "validation" in dataset.counts:
        count = settings.train_photos and max(1, round(settings.train_photos * settings.validation_share))
        validation = choose(dataset, ["validation"], classes, count)
    else:
        held = splitting.hold_out(splitting.strata(train.labels), settings.validation_share, _rng())
        if not len(held):
            raise DcamError(
                f"{dataset.name}: one training photo a class leaves none to validate on; add more"
            )
        train, validation = train.take(np.setdiff1d(np.arange(len(train)), held)), train.take(held)
    return {
        "train": train,
        "validation": validation,
        "test": choose(dataset, ["test"], classes, settings.test_photos),
    }


def choose(
    dataset: Dataset, splits: Sequence[str], classes: Sequence[str], count: int, at_least: int = 1
) -> Photos:
    if unknown := [name for name in dataset.classes if name not in classes]:
        raise DcamError(
            f"{dataset.name}: the model has no class {some(unknown)}; its classes are {some(classes)}"
        )
    photos = dataset.split(*splits)
    photos = photos.take(splitting.sample(splitting.strata(photos.labels), count, at_least, _rng()))
    numbers = np.array([*map(classes.index, dataset.classes), -1], np.int32)
    return dataclasses.replace(photos, labels=numbers[photos.labels])


def _rng() -> np.random.Generator:
    return np.random.default_rng(0)
