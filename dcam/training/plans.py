"""The plans behind `train`, `debias` and `evaluate`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcam.biases import Bias, simulated
from dcam.biases.bundled import Bundled
from dcam.biases.pairs import Pairs
from dcam.data.dataset import Dataset
from dcam.errors import DcamError, check_choice
from dcam.models import model_folder
from dcam.models.network import Network
from dcam.training.parts import choose, choose_parts
from dcam.training.plan import Plan, Teacher
from dcam.training.settings import Settings, preset_settings
from dcam.training.subjects import ModelChoice, Subject
from dcam.training.variants import REGULAR, VARIANTS


def bias_for(dataset: Dataset, name: str | None, levels: Sequence[float] | None) -> Bias:
    """Pairs and bundles bring their own bias; other photos get a simulated one."""
    if "bundle" in dataset.manifest:
        bias: Bias = Bundled(dataset.manifest["bundle"]["bias"])
    elif dataset.manifest.get("paired"):
        bias = Pairs()
    else:
        return simulated(name or "blur", levels)
    if levels is not None or name not in (None, bias.name):
        raise DcamError(f"{dataset.name}: its photos are degraded already, so bias and levels do not apply")
    return bias


def training_plan(
    dataset: Dataset, choice: ModelChoice, bias: Bias, variant: str | None, preset: str, settings: Settings
) -> Plan:
    bundle = "bundle" in dataset.manifest
    # Pairs have no levels to draw, and a bundle's training photos have no fixed one.
    allowed = [
        v.name for v in VARIANTS.values() if v.multi_bias == bundle or (bias.is_continuous and not bundle)
    ]
    variant = variant or ("debiased_mb_mt" if bias.is_continuous else "debiased_sb_mt")
    check_choice("variant", variant, allowed)
    subject = choice.subject(dataset)
    parts = choose_parts(dataset, subject.classes, settings)
    used, there = len(parts["train"]) + len(parts["validation"]), dataset.counts["train"]
    notes = [f"Trained with {used:,} of {there:,} photos; --train_photos=0 uses all."] if used < there else []
    return Plan(
        command="train",
        title=f"{variant} on {dataset.name}",
        dataset=dataset,
        parts=parts,
        subject=subject,
        bias=bias,
        preset=preset,
        settings=settings,
        teacher=Teacher.STORED if bundle else Teacher.GIVEN if subject.is_trained else Teacher.TRAINED,
        variants=(variant,),
        single_model=True,
        notes=notes,
    )


def evaluation_plan(
    model: str | os.PathLike[str],
    dataset: Dataset,
    bias: str | None,
    levels: Sequence[float] | None,
    split: str | None,
    **overrides: Any,
) -> Plan:
    keras_model, card, teacher_weights = model_folder.read(model_folder.locate(Path(model).expanduser()))
    network, before = Network.of(keras_model), card.provenance["settings"]
    if dataset.task != card.task and card.task == "single_label":
        raise DcamError(f"{model}: picks one class, but {dataset.name} has photos with several labels")
    if not (bias or "bundle" in dataset.manifest or dataset.manifest.get("paired")):
        if card.bias["name"] == Pairs.name:
            raise DcamError(f"{model}: was trained on real pairs; give pairs (--degraded), or a --bias")
        bias, levels = card.bias["name"], levels or card.bias["levels"]
    notes, weights = [], network.get_weights(with_level=True)
    teacher = (
        Teacher.STORED if "bundle" in dataset.manifest else Teacher.GIVEN if teacher_weights else Teacher.SELF
    )
    if teacher is Teacher.SELF:
        notes.append("This model has no teacher, so PCC compares with its own maps of the clean photos.")
    network.set_weights(teacher_weights or weights)
    # A random split of photos that the model was not trained on would only throw most of them away.
    is_new = dataset.manifest["split_seed"] is not None and dataset.fingerprint != before["data_fingerprint"]
    if split is None and is_new:
        notes.append(
            "These photos have no split, so all are tested. Any seen in training flatter the scores."
        )
    split = split or ("all" if is_new else "test")
    check_choice("split", split, ["test"] if teacher is Teacher.STORED else [*dataset.counts, "all"])
    settings = preset_settings("paper", **{"batch_size": 32, **overrides})
    photos = choose(
        dataset, list(dataset.counts) if split == "all" else [split], card.classes, settings.test_photos
    )
    subject = Subject(
        network, card.classes, card.task, before["backbone"], card.provenance["weights"], card.method, True
    )
    return Plan(
        command="evaluate",
        title=f"{card.variant} on {dataset.name}",
        dataset=dataset,
        parts={"test": photos},
        subject=subject,
        bias=bias_for(dataset, bias, levels),
        preset=card.provenance["preset"],
        settings=settings,
        teacher=teacher,
        trained={} if card.variant == REGULAR and teacher is Teacher.GIVEN else {card.variant: weights},
        mean_cam=np.array(card.mean_cam, np.float32),
        notes=notes,
    )
