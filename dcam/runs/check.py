"""`dcam check`: whether a camera's photos are unlike the clean ones, why, and what that costs a model."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dcam.biases.camera import Camera
from dcam.data.dataset import Photos
from dcam.data.named_photos import spread
from dcam.evaluation.predictor import Predictor
from dcam.features.live import LiveFeatures
from dcam.features.sources import FeatureSources
from dcam.io.storage import new_folder
from dcam.report.camera import CameraFindings
from dcam.report.real_frames import shift_in_answers
from dcam.runs.camera_profile import as_taken, camera_photos, frames_of, profile, unlabelled
from dcam.runs.evaluate import EvaluationPlan, run_evaluation

_MOST_ANSWERED = 600


def run_check(plan: EvaluationPlan, files: Sequence[Path], out: Path, strict: bool) -> CameraFindings:
    """The cost is that of the same faults on the plan's clean photos, whose true maps are known."""
    with new_folder(out) as draft:
        found = profile(camera_photos(unlabelled(files), files[0].parent, plan, strict), plan)
        photos, clean, shift = found.photos, plan.splits["test"], _shift(plan, found.photos)
        results, notes, bias = None, list[str](), None
        if len(found.not_clean):
            frames = frames_of(photos.take(found.not_clean)) if found.has_look else ()
            bias = Camera([1.0], found.measured, "", frames, found.has_look)
            summary = run_evaluation(
                dataclasses.replace(plan, bias=bias, known_biases=()), draft / "evaluation"
            )
            assert summary, "check runs on one machine"
            results, notes = summary.by_bias[0], list(summary.notes)
        names = [Path(photos.stored(position).name) for position in range(len(photos))]
        faults = dict(zip(names, found.faults, strict=True))
        unlikeness = dict(zip(names, found.unlikeness.tolist(), strict=True))
        read = {str(name).rpartition("#")[0] for name in names} | set(map(str, names))
        facts = (sum(str(file) not in read for file in files), photos, clean, bias, results, notes)
        findings = CameraFindings(plan.model.backbone, faults, unlikeness, shift, *facts)
        findings.write(draft)
    return findings


def _shift(plan: EvaluationPlan, photos: Photos) -> tuple[str, str, str] | None:
    """How the model's answers for the camera's photos differ from those for the clean ones."""
    if not plan.model.task.classifies:
        return None
    network, teacher = plan.model.network, plan.model.network.get_weights()
    network.set_weights(plan.variant_weights or teacher)
    predict = Predictor(
        network, features := FeatureSources(network.trunk, plan.splits, plan.bias, plan.settings)
    )
    some = photos.take(np.array(spread(range(len(photos)), _MOST_ANSWERED)))
    ours, clean = (
        predict(LiveFeatures(as_taken(each), features.trunk), False, "Comparing answers").probabilities
        for each in (some, plan.splits["test"])
    )
    network.set_weights(teacher)
    return shift_in_answers(ours, clean, plan.model.classes)
