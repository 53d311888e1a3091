"""Which photos a run trains, validates and tests on. They are the same for every seed and variant."""

from collections.abc import Sequence

import numpy as np

from dcam.data import splitting
from dcam.data.dataset import Dataset, Photos
from dcam.errors import DcamError
from dcam.runs.earlier_run import EarlierRun
from dcam.runs.model_spec import ModelSpec
from dcam.settings import Settings
from dcam.tasks import TASKS


def choose_splits(
    dataset: Dataset, model: ModelSpec, settings: Settings, earlier: EarlierRun
) -> dict[str, Photos]:
    train = choose(dataset, ["train"], model, settings.train_photos, at_least=2)
    if "validation" in dataset.counts:
        count = settings.train_photos and max(1, round(settings.train_photos * settings.validation_share))
        validation = choose(dataset, ["validation"], model, count)
    else:
        groups = None if train.groups is None else train.groups.tolist()
        # A run from before version 4 chose its validation frames one by one, and resumes with those.
        if dataset.groups_by_folder and (earlier.record.get("version", 4) < 4 or len(set(groups or ())) < 2):
            groups = None
        held = splitting.held_out(
            train.labels.tolist(), groups, settings.validation_share, np.random.default_rng(0)
        )
        if not len(held):
            few = "group" if groups else "photo a class" if dataset.has_labels else "photo"
            raise DcamError(f"{dataset.name}: one training {few} leaves none to validate on; add more")
        train, validation = train.take(np.setdiff1d(np.arange(len(train)), held)), train.take(held)
    return {
        "train": train,
        "validation": validation,
        "test": choose(dataset, ["test"], model, settings.test_photos),
    }


def choose(
    dataset: Dataset, splits: Sequence[str], model: ModelSpec, count: int, at_least: int = 1
) -> Photos:
    """About `count` photos, with their labels in the model's own numbers. A photo without any has -1."""
    if not dataset.has_labels and model.task.classifies:
        return splitting.sampled(dataset.split(*splits), count, at_least)
    if not dataset.has_labels or model.task.classifies != TASKS[dataset.task].classifies:
        raise DcamError(
            f"{dataset.name}: holds {dataset.task} data, but the model's task is {model.task.name}"
        )
    photos = splitting.sampled(dataset.split(*splits), count, at_least)
    return model.task.labelled(photos, dataset, model.classes, model.network)
