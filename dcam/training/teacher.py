"""The Unbiased-CAMs, and whether to believe them."""

import warnings
from pathlib import Path

import cv2
import numpy as np

from dcam import cluster
from dcam.data.dataset import Photos
from dcam.evaluation.predictions import Predictions
from dcam.training.identity import require_same_answers
from dcam.training.plan import Plan, Teacher
from dcam.training.tasks import TASKS, truth_table
from dcam.training.workbench import Workbench

NEAR_CHANCE = 0.25  # The share of the way from chance to perfect.
WRONGLY_READ = (
    "Its class order (--classes), or its input scaling or channel order (--scaling; bgr: for BGR), is "
    "probably wrong."
)


def teacher_answers(plan: Plan, bench: Workbench, part: str) -> Predictions:
    """What the weights that the network holds make of a part's clean photos, or what a bundle stores."""
    if plan.teacher is not Teacher.STORED:
        return bench.predict(bench.source(part, 0.0), False, f"Unbiased-CAMs, {part}")
    photos, size = plan.parts[part], plan.dataset.manifest["bundle"]["cam_size"]
    certain = truth_table(photos.labels, bench.network.class_count).astype(np.float32)
    return Predictions(certain, _stored(photos, size, bench.network.cam_size))


def require_same_teacher(plan: Plan, out: Path) -> None:
    """A run of version 1 recorded neither scaling nor split, so some of its teacher's answers are checked."""
    file = out / "work" / f"seed{plan.settings.seed}" / "teacher@test.npz"
    # A beam search can turn on rounding, so a captioner's answers prove nothing.
    is_given = plan.teacher in (Teacher.GIVEN, Teacher.SELF) and plan.subject.task != "caption"
    if is_given and cluster.exists(file):
        count, before = len(plan.parts["test"]), cluster.read(file)["probabilities"]
        bench, some = Workbench(plan), np.unique(np.linspace(0, count - 1, 8).astype(int))
        now = bench.predict(bench.unfilled("test", 0.0), False, "Checking the run", some).probabilities
        require_same_answers(out, [before[some] if len(before) == count else before], [now])


def _stored(photos: Photos, stored_size: list[int], size: tuple[int, int]) -> np.ndarray:
    """The trainer's backbone may have another grid than the owner's."""
    cams = np.zeros((*photos.labels.shape, *size), np.float32)
    for position in range(len(photos)):
        if (stored := photos[position].cams) is not None:
            for slot, cam in enumerate(stored.reshape(-1, *stored_size)):
                cam = cv2.resize(cam, size[::-1], interpolation=cv2.INTER_AREA)
                cams[position, slot] = cam / (cam.max() or 1)
    return cams


def warn_if_guessing(plan: Plan, answers: dict[str, Predictions]) -> None:
    part = next(iter(answers))
    skill = TASKS[plan.subject.task].skill(answers[part], plan.parts[part], plan.subject.classes)
    note = "The teacher scores near chance on clean photos, so its maps mean little. "
    if plan.teacher is Teacher.TRAINED:
        note += "It needs pretrained weights, more photos or more training."
    elif plan.mean_cam is not None:
        note += "Are these photos of the kind that it was trained on?"
    else:
        note += WRONGLY_READ
    if skill < NEAR_CHANCE and note not in plan.notes:
        plan.notes.append(note)
        warnings.warn(note, stacklevel=1)
