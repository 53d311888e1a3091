"""`dcam train` and `dcam.debias`: one variant is trained, saved and tested."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from dcam import cluster
from dcam.biases import Bias
from dcam.data.dataset import Dataset
from dcam.devices import cpu_has_bfloat16
from dcam.errors import DcamError, check_choice
from dcam.evaluation import readable
from dcam.models.backbones import BACKBONES
from dcam.models.deepening import multiplications
from dcam.runs.earlier_run import NO_RUN, EarlierRun
from dcam.runs.frame import Summary, concluded, started
from dcam.runs.model_spec import ModelChoice, ModelSpec
from dcam.runs.plan import TrainingPlan
from dcam.runs.seeds import run_seeds
from dcam.runs.splits import choose_splits
from dcam.runs.teacher_labels import with_labels
from dcam.training.presets import preset_settings
from dcam.training.recipes import AdapterRecipe, DeepRecipe
from dcam.training.teachers import teacher_for
from dcam.training.variants import VARIANTS, debiased, recipe_of

# The most multiplications a photo for which a CPU gets the deep recipe. ResNet18 has 1.8e9, ResNet50 4.1e9.
_DEEP_ON_CPU = 2e9


def plan_training(
    dataset: Dataset,
    choice: ModelChoice,
    bias: Bias,
    variant: str | None,
    preset: str,
    recipe: str | None,
    flags: Mapping[str, Any],
    earlier: EarlierRun = NO_RUN,
) -> TrainingPlan:
    """Fills in what the user left open. `flags` are the settings that they gave."""
    # Pairs have only one level, and neither a bundle nor a mixture has a fixed one to train on.
    can_be_single = not dataset.bundle and len(bias.components) == 1
    possible = [v.name for v in VARIANTS.values() if (bias.is_continuous if v.multi_bias else can_be_single)]
    if variant:
        check_choice("variant", variant, possible)
        if recipe_of([variant], recipe) not in (None, VARIANTS[variant].recipe):
            raise DcamError(f"{variant} belongs to the paper's recipe, but the recipe is {recipe}")
        recipe = VARIANTS[variant].recipe
    if choice.cut_layer:
        if recipe == "deep":
            raise DcamError("cut_layer belongs to the paper's recipe; the deep one takes retrained_share")
        recipe = recipe or "paper"
    recorded, notes = earlier.preset_settings(preset), []
    if dataset.bundle and flags.get("adapter_cost"):
        raise DcamError(f"adapter_cost: adapters need clean photos, and {dataset.name} is a privacy bundle")
    model = choice.spec(
        dataset, preset_settings(preset, recipe or "deep", flags, recorded=recorded)[0], earlier
    )
    if recipe is None:
        affordable = tf.config.list_physical_devices("GPU") or multiplications(model.network) <= _DEEP_ON_CPU
        recipe = "deep" if affordable else "paper"
        if not affordable:
            notes.append(
                "With a model this large and no GPU, only the last block is retrained. --recipe=deep "
                "takes several times as long, does better under strong bias, and leaves clean photos alone."
            )
    there = dataset.counts["train"]
    # Training on labels would teach the model that a class without photos never occurs.
    is_partial = model.is_trained and len(dataset.classes) < len(model.classes)
    defaults: dict[str, Any] = {"soft_labels": True} if is_partial and "soft_labels" not in recorded else {}
    if dataset.bundle and recipe == "deep":
        defaults["adapter_cost"] = 0.0
    has_adapters = recipe == "deep" and DeepRecipe.form(defaults | dict(flags)) is AdapterRecipe
    is_precision_open = preset == "quick" and not earlier.record and "precision" not in flags
    if has_adapters and is_precision_open and _gains_from_bfloat16(model):
        defaults["precision"] = "mixed_bfloat16"
        notes.append(
            "Convolutions were trained and tested in bfloat16, which is quicker on this processor. "
            "The saved model is float32; --precision=float32 uses that throughout."
        )
    settings, chosen = preset_settings(
        preset, recipe, defaults | dict(flags), there, choice.quick_changes(dataset), recorded
    )
    if is_partial and dataset.has_labels:
        outcome = (
            "so it trains on its own probabilities"
            if settings.soft_labels
            else "and it trains on their labels"
        )
        shown = f"{len(dataset.classes)} of the model's {len(model.classes):,} classes"
        where = " in degraded photos" * isinstance(chosen, AdapterRecipe)
        notes.append(f"The photos show {shown}, {outcome}. It may get worse at the others{where}.")
    if model.is_trained and dataset.manifest["split_seed"] is not None:
        notes.append(
            "The test photos were split off at random. If the model was trained on them, its "
            "scores on clean photos are too good; a test folder of other photos avoids that."
        )
    variant = variant or debiased(recipe, multi_bias=bias.is_continuous)
    splits = choose_splits(dataset, model, settings, earlier)
    if (used := len(splits["train"]) + len(splits["validation"])) < there:
        notes.append(f"Trained with {used:,} of {there:,} photos; --train_photos=0 uses all.")
    return TrainingPlan(
        command="train",
        title=f"{readable(variant)}, on {dataset.name}",
        dataset=dataset,
        splits=splits,
        model=model,
        bias=bias,
        teacher=teacher_for(dataset, model.is_trained),
        variants=(variant,),
        preset=preset,
        settings=settings,
        flags=tuple(flags),
        notes=tuple(notes),
        recipe=chosen,
        single_model=True,
    )


def _gains_from_bfloat16(model: ModelSpec) -> bool:
    """A given model is never rounded unasked. Several workers could have different processors."""
    is_one_cpu = cluster.workers() == 1 and not tf.config.list_physical_devices("GPU")
    was_measured = not model.is_trained and BACKBONES[model.backbone].gains_from_bfloat16
    return was_measured and is_one_cpu and cpu_has_bfloat16()


def run_training(plan: TrainingPlan, out: Path, report: bool = True) -> Summary | None:
    with started(plan, out) as folder:
        plan = with_labels(plan, folder)
        return concluded(plan, folder, run_seeds(plan, folder), report=report)
