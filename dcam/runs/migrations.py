"""The only code that knows an older run. Versions 1 and 6 were released."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from dcam.data.dataset import Dataset
from dcam.data.sources import cached
from dcam.data.writing import write_dataset
from dcam.errors import DcamError
from dcam.feeding.scaling import scaled_by
from dcam.graph.default_map import LAST
from dcam.io import cluster
from dcam.io.digest import digest
from dcam.models.backbones.backbone import StartingWeights
from dcam.recipes.paper import PaperSettings
from dcam.registries import BACKBONES
from dcam.runs.identity import require_same_answers
from dcam.settings import CAPTION_SETTINGS, TEACHER_SETTINGS

VERSION = 7
Record = dict[str, Any]


def migrated(record: Record, folder: Path) -> Record:
    if (version := record["version"]) == VERSION:
        return record
    if version not in (1, 6):
        raise DcamError(
            f"{folder}: holds a run of version {version}, which no release wrote; choose another --out"
        )
    if version == 1:
        _to_version_6(record)
    _to_version_7(record)
    return record | {"version": VERSION, "began_as_version": version}


def _to_version_6(record: Record) -> None:
    """Adds what version 1 used but did not record. It had no `flags`, so it keeps all of its settings."""
    settings, record["assumed"] = record["settings"], {"cam_layer": LAST}
    if "cam_weight" in settings:
        settings.update(linear_probe=False, teacher_learning_rate=0.0, teacher_epochs=0)
        settings.update(soft_labels=False, level_from_photo=False, steady_maps=False)
    if "deep_epochs" in settings:
        settings.update(deep_soft_labels=False, deep_level_from_photo=False, deep_control_rate_factor=0.3)
        settings.update(deep_adapter_cost=0.0, deep_jpeg_share=0.0, deep_correlation_weight=0.0)
    if settings["command"] == "road-study":
        settings.update(optimizer="sgd", map_epochs=0, map_photos=0, ig_noise=0.2, gb_noise=1.0)
    if record.get("weights", "").lower() == "imagenet" and settings.get("backbone") in BACKBONES:
        record["weights_source"] = BACKBONES[settings["backbone"]].sources[0].facts()


def _to_version_7(record: Record) -> None:
    settings = record["settings"]
    if "classes" in settings:  # Every model was fed as the built-in backbones are, apart from its scaling.
        feeding = scaled_by(settings.get("scaling", "none"))
        settings.update(feeding.parts if "scaling" in settings else feeding.framing)
    if "cam_layer" in settings:  # The default was the last grid, however coarse.
        settings["cam_layer"] = settings["cam_layer"] or LAST
    if "cam_weight" not in settings or settings["command"] == "evaluate":
        return
    paper = settings["paper"] = {
        name: settings[name] for name in PaperSettings.declared() if name in settings
    }
    if own := {name.removeprefix("deep_"): x for name, x in settings.items() if name.startswith("deep_")}:
        settings["recipe"] = "deep" if own["adapter_cost"] else "full"
        shared = {name: paper[name] for name in ("train_photos", "test_photos", "single_levels")}
        settings[settings["recipe"]] = own | shared
    # Some flags that did nothing are refused now, so the run must not need them to be given again.
    idle = {*TEACHER_SETTINGS, *CAPTION_SETTINGS, *(name for name in paper if name.startswith("level_"))}
    record["flags"] = [name for name in record.get("flags", ()) if name not in idle]


def dataset_as_it_was(dataset: Dataset, record: Record) -> Dataset:
    """Earlier releases stored only working copies of photos, and split identical ones like any others."""
    if "began_as_version" not in record:
        return dataset
    if dataset.fingerprint != record["settings"].get("data_fingerprint") and not dataset.bundle:
        key = digest("working copies", dataset.fingerprint)[:24]
        dataset = cached(key, lambda out: _with_working_copies(dataset, out), strict=False)
    dataset = Dataset(dataset.folder, dataset.cache_entry)
    dataset.links_copies = False
    dataset.groups_by_folder &= record["began_as_version"] > 1
    return dataset


def weights_as_they_were(start: StartingWeights, record: Record) -> StartingWeights:
    """Earlier releases put any publisher's weights into Keras' own architecture, unchanged."""
    source = dataclasses.replace(start.source, own_step=None)
    return dataclasses.replace(start, source=source) if "began_as_version" in record else start


def _with_working_copies(dataset: Dataset, out: Path) -> Dataset:
    manifest, splits = dataset.manifest, {name: dataset.split(name) for name in dataset.counts}
    places = sorted(
        (photos.stored(n).name, n, name) for name, photos in splits.items() for n in range(len(photos))
    )
    is_given = manifest["split_seed"] is None
    return write_dataset(
        out,
        ((name if is_given else None, splits[name][position]) for _, position, name in places),
        name=dataset.name,
        classes=dataset.classes,
        task=dataset.task,
        seed=manifest["split_seed"] or 0,
        skipped=manifest["skipped"],
        extra={name: manifest[name] for name in ("note", "night", "paired") if name in manifest},
        links_copies=False,
    )


def require_same_teacher(
    record: Record, folder: Path, count: int, answers: Callable[[np.ndarray], Any]
) -> None:
    """Version 1 recorded neither scaling nor split, so some of the teacher's `answers` are checked."""
    if record.get("began_as_version") != 1 or record.get("model_probe"):
        return
    if cluster.exists(file := folder / f"work/seed{record['settings']['seeds'][0]}/teacher@test.npz"):
        before = cluster.read(file)["probabilities"]
        some = np.unique(np.linspace(0, count - 1, 8).astype(int))
        require_same_answers(folder, [before[some] if len(before) == count else before], [answers(some)])
