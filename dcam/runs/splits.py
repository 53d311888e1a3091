"""Which photos a run trains, validates and tests on. They are the same for every seed and variant."""

import dataclasses
from collections.abc import Sequence

from dcam.data import splitting
from dcam.data.dataset import Dataset, Photos
from dcam.errors import DcamError
from dcam.runs.model_spec import ModelSpec
from dcam.settings import Settings


def choose_splits(dataset: Dataset, model: ModelSpec, settings: Settings) -> dict[str, Photos]:
    train = choose(dataset, ["train"], model, settings.train_photos, at_least=2)
    if "validation" in dataset.counts:
        count = settings.train_photos and max(1, round(settings.train_photos * settings.validation_share))
        validation = choose(dataset, ["validation"], model, count)
    else:
        if dataset.groups_by_folder and len(set(train.group_names)) < 2:  # One day or camera has to serve.
            train = dataclasses.replace(train, groups=None)
        train, validation = splitting.split_off(train, settings.validation_share, dataset.links_copies)
        if not len(validation):
            few = "group" if train.groups is not None else "photo a class" if dataset.has_labels else "photo"
            raise DcamError(f"{dataset.name}: one training {few} leaves none to validate on; add more")
    return {
        "train": train,
        "validation": validation,
        "test": choose(dataset, ["test"], model, settings.test_photos),
    }


def choose(
    dataset: Dataset, splits: Sequence[str], model: ModelSpec, count: int, at_least: int = 1
) -> Photos:
    """About `count` photos, with their labels in the model's own numbers. A photo without any has -1."""
    return for_model(splitting.sampled(dataset.split(*splits), count, at_least), dataset, model)


def for_model(photos: Photos, dataset: Dataset, model: ModelSpec) -> Photos:
    photos = dataclasses.replace(
        photos, feeding=model.feeding.ranged(dataset.extent), size=model.network.image_size
    )
    if not model.task.takes(dataset):
        raise DcamError(
            f"{dataset.name}: holds {dataset.task} data, but the model's task is {model.task.name}"
        )
    return model.task.labelled(photos, dataset, model.classes, model.network)
