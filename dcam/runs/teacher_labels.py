"""Labelling a run's photos with the teacher's top class, if they have no labels of their own."""

import dataclasses
from typing import TypeVar

import numpy as np

from dcam.data.dataset import Photos
from dcam.evaluation.predictor import Predictor
from dcam.features.sources import FeatureSources
from dcam.models.predictions import Predictions
from dcam.runs.folder import RunFolder
from dcam.runs.plan import Plan
from dcam.runs.targets import saved_targets
from dcam.tasks.unlabelled import WITHOUT_LABELS

AnyPlan = TypeVar("AnyPlan", bound=Plan)
_NOTE = (
    "These photos have no labels, so each map is for the class that the teacher gives the clean photo. "
    "Nothing can show whether that is right."
)


def with_labels(plan: AnyPlan, folder: RunFolder) -> AnyPlan:
    """The same plan, with labels. The teacher's outputs stay in `folder`, as the run's Unbiased-CAMs."""
    if plan.dataset.has_labels or not plan.model.task.classifies:
        return plan
    network, uncached = plan.model.network, dataclasses.replace(plan.settings, cache=False)
    predict = Predictor(network, FeatureSources(network.trunk, plan.splits, plan.bias, uncached))
    splits = {
        name: labelled_by(saved_targets(plan, predict, name, folder.work(plan.settings.seed)), photos)
        for name, photos in plan.splits.items()
    }
    folder.record["notes"].append(_NOTE)
    model = dataclasses.replace(plan.model, task=WITHOUT_LABELS[plan.model.task.name])
    return dataclasses.replace(plan, splits=splits, model=model)


def labelled_by(teacher: Predictions, photos: Photos) -> Photos:
    return dataclasses.replace(photos, labels=teacher.probabilities.argmax(axis=1)[:, None].astype(np.int32))
