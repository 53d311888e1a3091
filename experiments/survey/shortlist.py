"""Choosing the photos by the paper's criteria, and drawing them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from dcam.api.debiased_model import load
from dcam.biases import simulated
from dcam.cams.overlay import overlay, upsample
from dcam.data.dataset import Photos
from dcam.data.feeding import Box
from dcam.data.imagenet import NAMES
from dcam.data.sources import open_data
from dcam.data.splitting import sampled
from dcam.errors import DcamError
from dcam.io import progress
from dcam.io.files import write_json
from dcam.io.storage import new_folder
from dcam.metrics import pcc
from dcam.report.html import write_page
from dcam.runs.earlier_run import EarlierRun
from dcam.runs.folder import RECORD, read_record

from .stimulus_set import CAMS, FORMAT, GRID, INDEX, LEVELS, VERSION, picture_name

_MOST_CLASSES, _PRACTICE, _SIDE, _BATCH_SIZE = 10, 5, 480, 32
_EVERYDAY = {"tench": "fish", "English springer": "dog"}


def write_stimuli(
    run: Path, out: Path, per_class: int, test_photos: int, deviation: float, data: str | None = None
) -> None:
    if not (run / RECORD).is_file():
        raise DcamError(f"{run}: is not a run's folder; give the --out of `dcam study1`")
    record = read_record(run)
    settings = record["settings"]
    if settings["command"] not in ("study1", "study2") or "debiased_mb_mt" not in settings["variants"]:
        raise DcamError(f"{run}: is not a Study 1 that trained debiased_mb_mt")
    if not record.get("finished"):
        raise DcamError(f"{run}: has not finished; run its command again")
    if data is None and not record["data"].startswith(("scenes", "imagenette")):
        raise DcamError(f"{run}: was trained on {record['data']}; name that data as --data")
    dataset = EarlierRun(record).dataset(open_data(data or record["data"]))
    if dataset.fingerprint != settings["data_fingerprint"]:
        raise DcamError(
            f"{data or record['data']}: is not the data that {run} was trained on; name that as --data"
        )
    photos = sampled(dataset.split("test"), test_photos, at_least=per_class + 3)
    labels, names = photos.labels[:, 0], _plain_names(dataset.classes)
    with new_folder(out) as draft:
        maps, by_level, box = _maps(run / "models" / f"seed{settings['seeds'][0]}", photos)
        confidence = by_level[0]
        biased, debiased = (pcc(maps[LEVELS[-1], cam], maps[0, "unbiased"]) for cam in CAMS[1:])
        faults = {
            "a model mislabels it unblurred": confidence == 0,
            "its Biased-CAM does not deviate clearly": biased >= deviation,
            "its Debiased-CAM does not lie between the others": debiased <= biased,
        }
        missed, gain = np.sum(list(faults.values()), axis=0), debiased - biased
        # The typical gain comes first, not the largest, which would flatter the method.
        order = np.lexsort((np.abs(gain - np.median(gain[missed == missed.min()])), missed, confidence == 0))
        shortlist = {
            names[label]: order[labels[order] == label][:per_class].tolist() for label in np.unique(labels)
        }
        best = sorted(shortlist, key=lambda name: missed[shortlist[name][0]])[:_MOST_CLASSES]
        shortlist = {name: numbers for name, numbers in shortlist.items() if name in best}
        listed = [number for numbers in shortlist.values() for number in numbers]
        # For practice: sure answers with compact maps, of different classes where that can be.
        spare = [
            n
            for n in np.argsort(-confidence * (1 - maps[0, "unbiased"].mean(axis=(1, 2)))).tolist()
            if n not in listed and names[labels[n]] in shortlist
        ]
        practice = sorted(spare, key=lambda n: list(labels[spare[: spare.index(n)]]).count(labels[n]))[
            :_PRACTICE
        ]
        if len(practice) < _PRACTICE:
            raise DcamError(f"{dataset.name}: too few test photos are left for practice; lower --per_class")
        # The second screening question shows its photo blurred, so it gets the one that suffers least.
        practice.insert(2, practice.pop(int(by_level[LEVELS[1]][practice].argmax())))
        facts: dict[int, dict[str, Any]] = {}
        for n in (*listed, *practice):
            facts[n] = {
                "label": names[labels[n]],
                "file": photos[n].name,
                "cells": _render(draft, photos, n, maps, box),
            }
            facts[n] |= {
                "pcc": [biased[n], debiased[n]],
                "faults": [text for text in faults if faults[text][n]],
            }
        for name, (first, *_) in shortlist.items():
            if facts[first]["faults"]:
                progress.log.warning(
                    "no photo of %s meets the criteria; of the best, %s", name, facts[first]["faults"][0]
                )
        content = {"photos": facts, "shortlist": shortlist, "practice": practice}
        write_json(draft / INDEX, {"format": FORMAT, "version": VERSION, **content})
        drawing = {"picture_name": picture_name, "levels": LEVELS, "cams": CAMS}
        counts = {"qualified": int((missed == 0).sum()), "count": len(photos)}
        write_page(
            draft / "shortlist.html", "shortlist", Path(__file__).parent, **content, **drawing, **counts
        )


def _plain_names(classes: Sequence[str]) -> list[str]:
    """Few people know ImageNette's breeds. They get an everyday name, unless another class has it."""
    names = [NAMES.get(name, name) for name in classes]
    return [name if _EVERYDAY.get(name, name) in names else _EVERYDAY[name] for name in names]


def _maps(
    models: Path, photos: Photos
) -> tuple[dict[tuple[int, str], np.ndarray], dict[int, np.ndarray], Box]:
    """The true label's maps, how sure the models are of it at each level, and the part that the maps cover.

    How sure they are is the lower of the two models' probabilities, or 0 if either is wrong.
    """
    blur, labels = simulated("blur"), photos.labels[:, 0]
    parts: dict[tuple[int, str], list[np.ndarray]] = {
        (level, cam): [] for level in LEVELS for cam in CAMS[1:]
    }
    loaded = {"biased": load(models / "regular"), "debiased": load(models / "debiased_mb_mt")}
    confidence = {level: np.ones(len(photos)) for level in LEVELS}
    with progress.bar("Making maps", len(photos)) as bar:
        for rows in np.array_split(np.arange(len(photos)), -(-len(photos) // _BATCH_SIZE)):
            for (level, cam), found in parts.items():
                answer = loaded[cam].explain([blur.render(photos[n], level) for n in rows], labels[rows])
                found.append(answer.cams)
                sure = answer.probabilities.max(axis=1) * (
                    answer.probabilities.argmax(axis=1) == labels[rows]
                )
                confidence[level][rows] = np.minimum(confidence[level][rows], sure)
            bar.update(len(rows))
    maps = {key: np.concatenate(found) for key, found in parts.items()}
    return (
        maps | {(level, "unbiased"): maps[0, "biased"] for level in LEVELS},
        confidence,
        loaded["biased"].cam_box,
    )


def _render(
    folder: Path, photos: Photos, n: int, maps: dict[tuple[int, str], np.ndarray], box: Box
) -> dict[str, list[float]]:
    """Every map lies over the blurred photo, so that none shows more of it. Returns their means by cell."""
    (folder / "pictures").mkdir(exist_ok=True)
    cells = {}
    for level in LEVELS:
        pixels = simulated("blur").render(photos[n], level)
        size = [max(1, round(side * _SIDE / max(pixels.shape[:2]))) for side in pixels.shape[1::-1]]
        pixels = np.asarray(Image.fromarray(pixels).resize((size[0], size[1]), Image.Resampling.LANCZOS))
        Image.fromarray(pixels).save(folder / picture_name(n, level), quality=92)
        for cam in CAMS:
            name, heat = picture_name(n, level, cam), maps[level, cam][n]
            # On a grey photo every colour is the map's, so nobody takes a yellow object for a hot spot.
            Image.fromarray(overlay(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), heat, box, opacity=0.6)).save(
                folder / name, quality=92
            )
            means = cv2.resize(upsample(heat, pixels.shape, box), (GRID, GRID), interpolation=cv2.INTER_AREA)
            cells[name] = means.astype(float).ravel().round(4).tolist()
    return cells
