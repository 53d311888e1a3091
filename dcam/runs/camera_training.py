"""`dcam train --camera`: the bias that a camera's photos show, and the last stage, on those photos."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcam.biases.as_taken import Shifted
from dcam.biases.camera import Camera
from dcam.data.named_photos import photo_files, spread
from dcam.data.sources import list_photos
from dcam.errors import DcamError
from dcam.features.live import LiveFeatures
from dcam.features.sources import FeatureSources
from dcam.io import cluster
from dcam.io.digest import digest
from dcam.io.progress import log
from dcam.models.predictions import Predictions
from dcam.runs.camera_profile import as_taken, camera_photos, frames_of, profile, unlabelled
from dcam.runs.folder import RunFolder
from dcam.runs.jobs import train_job
from dcam.runs.plan import TrainingPlan
from dcam.tasks import truth_table
from dcam.training.loop import Targets, Trainer
from dcam.training.stand_ins import stand_ins
from dcam.training.variants import Job

_MOST_READ, _MOST_REPEATS, _LABELLED_SHARE, _VALIDATED = 500, 8, 0.5, 16
_MOST_BYTES = 2**28  # So much of a video tells it from any other.
_SHOWN, _MOST_ROUNDS = 2000, 20  # About so many photos are shown, each moved anew every time.
_MOST_OF_ONE_CLASS = 0.95
_NOT_TOLD_APART = (
    "The camera’s unlabelled photos all seem to be of one class, so their answers were not trained on. "
    "More labelled ones, as --camera_labelled, would help."
)
# No features are matched on real frames, and the labels must weigh enough to move the answers.
_WEIGHTS = {"feature_weight": 0.0, "correlation_weight": 10.0, "control_rate_factor": 1.0}


def for_camera(
    plan: TrainingPlan, folder: Path, labelled: Path | None, strict: bool, before: Mapping[str, Any]
) -> TrainingPlan:
    """The plan, with the faults and look of the photos in `folder`. A resumed run keeps those `before`."""
    if not isinstance(plan.bias, Camera):
        raise DcamError(f"camera chooses the faults itself, so the bias cannot be {plan.bias.name}")
    entries = unlabelled(files := spread(photo_files([folder], with_videos=True), _MOST_READ))
    if labelled:
        listing = list_photos(labelled)
        if not listing.classes or not plan.model.task.classifies:
            raise DcamError(f"{labelled}: camera_labelled needs a classifier, and a folder for each class")
        entries += [dataclasses.replace(entry, split="test") for entry in listing.entries]
    contents = (digest(np.fromfile(file, np.uint8, _MOST_BYTES)) for file in files if file.is_file())
    fingerprint, photos = digest(*contents), camera_photos(entries, folder, plan, strict)
    if before.get("camera_fingerprint") == fingerprint:
        measured, has_look = before["measured"], before.get("look", False)
        found = profile(photos, plan, is_named=False)
    else:
        found = profile(photos, plan)
        measured, has_look = found.measured, found.has_look
        if not len(found.not_clean):
            raise DcamError(
                f"{folder}: its {len(photos)} photos look clean, so there is no fault to train for"
            )
    how = (
        "No simulated fault fits the camera’s photos, so their look is learned"
        if has_look
        else "Simulated faults fit the camera’s photos"
    )
    log.info("Camera    %d of %d photos are not clean. %s", len(found.not_clean), len(photos), how)
    unlike = np.flatnonzero(found.unlikeness > 1)
    frames = frames_of(photos.take(unlike if len(unlike) else np.arange(len(photos))))
    bias = Camera(
        plan.bias.levels, measured, fingerprint, frames if len(unlike) or has_look else (), has_look
    )
    note = f"{how}. A severity of 1 is as bad as the camera’s photos."
    return dataclasses.replace(plan, bias=bias, camera=photos, notes=(*plan.notes, note))


def has_last_stage(plan: TrainingPlan) -> bool:
    if plan.camera is None or not plan.model.task.classifies:
        return False
    # Stand-ins are sorted by the clean photos' classes, which a teacher's own guesses scatter too widely.
    return (_has_look(plan) and plan.dataset.has_labels) or bool((plan.camera.labels >= 0).any())


def _has_look(plan: TrainingPlan) -> bool:
    return isinstance(plan.bias, Camera) and plan.bias.has_look


def stand_in_targets(plan: TrainingPlan, folder: RunFolder) -> Predictions | None:
    """None unless a look is learned in a last stage. The plan's network must hold the teacher."""
    if not (has_last_stage(plan) and _has_look(plan)):
        return None
    file = folder.work(plan.settings.seed) / "teacher@camera.npz"
    if not cluster.exists(file):
        assert plan.camera is not None
        with folder.timing("features"):
            stand_ins(plan.model.network, as_taken(plan.splits["train"]), as_taken(plan.camera)).write(file)
    return Predictions(**cluster.read(file))


def train_on_frames(
    plan: TrainingPlan, folder: RunFolder, first: Trainer, targets: Predictions | None, teacher: Targets
) -> None:
    """Trains the network on from its present weights, and leaves it with the new ones.

    `teacher` has the targets of the first stage, whose photos keep the model from forgetting it.
    """
    photos, network = plan.camera, first.network
    assert photos is not None
    if targets is None:  # The simulated faults have taught it more than stand-ins can.
        own = first.predict(
            LiveFeatures(as_taken(photos), first.features.trunk), False, "Labelling the camera's photos"
        )
        targets = Predictions(own.probabilities, own.cams[:, :1])
    is_labelled, probabilities, cams = photos.labels[:, 0] >= 0, targets.probabilities, targets.cams
    labels = np.where(is_labelled, photos.labels[:, 0], probabilities.argmax(axis=1)).astype(np.int32)[
        :, None
    ]
    probabilities = np.where(
        is_labelled[:, None], truth_table(photos.labels, network.class_count), probabilities
    )
    photos = dataclasses.replace(photos, labels=labels)

    repeats = np.clip(round(_LABELLED_SHARE * len(photos) / max(1, is_labelled.sum())), 1, _MOST_REPEATS)
    guesses = labels[~is_labelled, 0]
    # Guesses that are nearly all one class would only teach the model to answer that.
    tell_apart = np.bincount(guesses, minlength=1).max() <= _MOST_OF_ONE_CLASS * len(guesses)
    if not tell_apart:
        folder.record["notes"].append(_NOT_TOLD_APART)
    if not len(rows := np.arange(len(photos)).repeat(np.where(is_labelled, repeats, int(tell_apart)))):
        return
    rounds = 1 if plan.preset == "smoke" else np.clip(round(_SHOWN / len(rows)), 1, _MOST_ROUNDS)
    splits = {"train": np.tile(rows, rounds), "validation": np.array(spread(list(rows), _VALIDATED))}
    changes = {name: weight for name, weight in _WEIGHTS.items() if name in plan.settings.declared()}
    changes |= {"cam_weight": 0.0} if changes else {}
    is_soft = plan.settings.soft_labels or plan.model.task.name == "multi_label"
    settings = dataclasses.replace(plan.settings, epochs=1, cache=False, soft_labels=is_soft, **changes)  # type: ignore[arg-type]
    parts = {name: photos.take(own_rows) for name, own_rows in splits.items()}
    features = FeatureSources(network.trunk, parts, Shifted(), settings, folder.timing)
    trainer = Trainer(
        first.student, first.task, dataclasses.replace(plan.recipe, settings=settings), features
    )
    variant = dataclasses.replace(
        plan.jobs[0].variant, name="camera_photos", multi_bias=False, continues=True
    )
    given = {name: Predictions(probabilities[x].astype(np.float32), cams[x]) for name, x in splits.items()}
    simulated = first.examples(plan.jobs[0], "train", settings.seed + 1, teacher)
    simulated = dataclasses.replace(simulated, clean=None, level_span=None)
    kept = train_job(plan, folder, settings.seed, trainer, Job((variant,), None), given, simulated)
    network.set_weights(kept[variant.name])
