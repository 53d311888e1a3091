"""A run's Unbiased-CAMs, and the checks of whether to believe them."""

import dataclasses
import warnings
from pathlib import Path

import numpy as np

from dcam.data.dataset import Photos
from dcam.evaluation.predictor import Predictor
from dcam.io import cluster
from dcam.models.predictions import Predictions
from dcam.runs.model_spec import ModelSpec
from dcam.runs.plan import Plan

_NEAR_CHANCE = 0.25  # On a scale where chance is 0 and a perfect score is 1.


def saved_targets(plan: Plan, predict: Predictor, split: str, work: Path) -> Predictions:
    """The teacher's outputs on a split, which are computed once and then read from the folder `work`."""
    file = work / f"teacher@{split}.npz"
    if not cluster.exists(file):
        targets = plan.teacher.targets(predict, split)
        # Which class is a wrong one is not known until the photos have labels.
        (targets if plan.dataset.has_labels else dataclasses.replace(targets, wrong_cams=None)).write(file)
    return Predictions(**cluster.read(file))


def mean_cam_of(teacher: Predictions, photos: Photos) -> np.ndarray:
    return teacher.cams[photos.labels >= 0].mean(axis=0)


def is_guessing(model: ModelSpec, clean: Predictions, photos: Photos) -> bool:
    return model.task.skill(clean, photos, model.classes) < _NEAR_CHANCE


def warn_if_guessing(model: ModelSpec, teacher: Predictions, photos: Photos, notes: list[str]) -> None:
    """Warns of a teacher that cannot classify the clean photos, and adds the warning to `notes`."""
    note = f"The teacher scores near chance on clean photos, so its maps mean little. {model.advice}"
    if note not in notes and is_guessing(model, teacher, photos):
        notes.append(note)
        warnings.warn(note, stacklevel=1)
