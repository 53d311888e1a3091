"""The plans behind `evaluate`."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcam.biases import BIASES, Bias, Levels, Named
from dcam.biases.day_to_night import DayToNight
from dcam.data.dataset import Dataset
from dcam.errors import DcamError, check_choice, some
from dcam.models import model_folder
from dcam.models.network import Weights
from dcam.training.parts import choose
from dcam.training.plan import Plan, Teacher
from dcam.training.plans import bias_for
from dcam.training.settings import preset_settings
from dcam.training.subjects import Subject
from dcam.training.tasks import TASKS
from dcam.training.variants import REGULAR, VARIANTS


def stored_subject(folder: Path) -> tuple[Subject, model_folder.Card, Weights | None]:
    """A dcam model, its card and its teacher's weights."""
    keras_model, card, teacher = model_folder.read(folder)
    network, facts = TASKS[card.task].network_type.of(keras_model), card.provenance
    check_choice(f"variant in {folder / model_folder.CARD}:", card.variant, [REGULAR, *VARIANTS])
    origin = (facts["settings"]["backbone"], facts["weights"])
    subject = Subject(
        network, card.classes, card.task, *origin, card.method, True, facts.get("weights_source")
    )
    return dataclasses.replace(subject, variant=card.variant), card, teacher


def folder_plan(
    folder: Path, dataset: Dataset, bias: Named | None, levels: Levels, split: str | None, **overrides: Any
) -> Plan:
    """Tests a dcam model beside its teacher."""
    subject, card, teacher_weights = stored_subject(folder)
    network, before = subject.network, card.provenance["settings"]
    if (dataset.task, card.task) == ("multi_label", "single_label"):
        raise DcamError(f"{folder}: picks one class, but {dataset.name} has photos with several labels")
    known = {each["name"]: each["levels"] for each in card.bias_components if each["name"] in BIASES}
    if card.bias["name"] == DayToNight.name and bias in (None, DayToNight.name):
        bias, levels = DayToNight.name, levels or card.bias["levels"]
    elif not ("bundle" in dataset.manifest or dataset.manifest.get("paired")):
        if bias is None and card.bias_components and not known:
            raise DcamError(
                f"{folder}: was trained on real pairs or a function of its owner's ({card.bias['name']}); "
                f"give pairs (--degraded), or a --bias from {some(BIASES)}"
            )
        bias = (list(known) or None) if bias is None else bias
        if levels is None or isinstance(levels, Mapping):
            names = [each.name for each in bias_for(dataset, bias, None).components]
            levels = {name: known[name] for name in names if name in known} | dict(levels or {})
    weights = network.get_weights(with_level=True)
    network.set_weights(teacher_weights or weights)
    is_new = dataset.fingerprint != before["data_fingerprint"]
    plan = _plan(subject, card.variant, dataset, bias_for(dataset, bias, levels), split, is_new, overrides)
    if plan.teacher is Teacher.GIVEN and not teacher_weights:
        plan.teacher = Teacher.SELF
        plan.notes.append("This model has no teacher, so PCC compares with its own maps of the clean photos.")
    return dataclasses.replace(
        plan,
        preset=card.provenance["preset"],
        trained={} if card.variant == REGULAR and plan.teacher is Teacher.GIVEN else {card.variant: weights},
        mean_cam=np.array(card.mean_cam, np.float32) if card.mean_cam else None,
        known_biases=[each["name"] for each in card.bias_components],
    )


def classifier_plan(
    subject: Subject,
    dataset: Dataset,
    bias: Named | None,
    levels: Levels,
    split: str | None,
    **overrides: Any,
) -> Plan:
    """Tests a plain Keras classifier against its own maps of the clean photos."""
    plan = _plan(subject, REGULAR, dataset, bias_for(dataset, bias, levels), split, True, overrides)
    plan.notes.append("mean_cam is the mean of the test photos' own maps, which flatters it a little.")
    return plan


def _plan(
    subject: Subject,
    variant: str,
    dataset: Dataset,
    bias: Bias,
    split: str | None,
    is_new: bool,
    overrides: dict[str, Any],
) -> Plan:
    notes, bundle = [], "bundle" in dataset.manifest
    # A random split of photos that the model was not trained on would only throw most of them away.
    if split is None and is_new and dataset.manifest["split_seed"] is not None:
        split = "all"
        notes.append(
            "These photos have no split, so all are tested. Any seen in training flatter the scores."
        )
    split = split or "test"
    check_choice("split", split, ["test"] if bundle else [*dataset.counts, "all"])
    settings, _ = preset_settings("paper", **{"batch_size": 32, **overrides})
    splits = list(dataset.counts) if split == "all" else [split]
    return Plan(
        command="evaluate",
        title=f"{variant} on {dataset.name}",
        dataset=dataset,
        parts={"test": choose(dataset, splits, subject, settings.test_photos)},
        subject=subject,
        bias=bias,
        preset="none",
        settings=settings,
        teacher=Teacher.STORED if bundle else Teacher.GIVEN,
        known_biases=[],
        notes=notes,
    )
