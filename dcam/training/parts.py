"""Which photos a run trains, validates and tests on. They are the same for every seed and variant."""

from collections.abc import Sequence

import numpy as np

from dcam.data import splitting
from dcam.data.dataset import Dataset, Photos
from dcam.errors import DcamError
from dcam.training.settings import Settings
from dcam.training.subjects import Subject
from dcam.training.tasks import TASKS


def choose_parts(dataset: Dataset, subject: Subject, settings: Settings) -> dict[str, Photos]:
    train = choose(dataset, ["train"], subject, settings.train_photos, at_least=2)
    if "validation" in dataset.counts:
        count = settings.train_photos and max(1, round(settings.train_photos * settings.validation_share))
        validation = choose(dataset, ["validation"], subject, count)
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
        "test": choose(dataset, ["test"], subject, settings.test_photos),
    }


def choose(
    dataset: Dataset, splits: Sequence[str], subject: Subject, count: int, at_least: int = 1
) -> Photos:
    """About `count` photos, with their labels in the subject's own numbers."""
    if (subject.task == "caption") != (dataset.task == "caption"):
        raise DcamError(
            f"{dataset.name}: is a {dataset.task} dataset, but the model's task is {subject.task}"
        )
    photos = sampled(dataset.split(*splits), count, at_least)
    return TASKS[subject.task].labelled(photos, dataset, subject.classes, subject.network)


def sampled(photos: Photos, count: int, at_least: int = 1) -> Photos:
    return photos.take(splitting.sample(splitting.strata(photos.labels), count, at_least, _rng()))


def _rng() -> np.random.Generator:
    return np.random.default_rng(0)
