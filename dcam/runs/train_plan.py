"""From what the user gave `dcam train` to its plan."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from dcam.biases import Bias, Levels, Named
from dcam.data.dataset import Dataset
from dcam.errors import DcamError, check_choice
from dcam.recipes import require_used
from dcam.recipes.paper import PaperSettings
from dcam.recipes.paper.recipe import PaperRecipe
from dcam.registries import RECIPES
from dcam.runs.bias_choice import bias_for
from dcam.runs.camera_training import for_camera
from dcam.runs.earlier_run import EarlierRun
from dcam.runs.model_choice import ModelChoice
from dcam.runs.model_spec import ModelSpec
from dcam.runs.plan import TrainingPlan
from dcam.runs.splits import choose_splits
from dcam.settings import CAPTION_SETTINGS, TEACHER_SETTINGS, Changes
from dcam.training.teachers import teacher_for
from dcam.training.variants import VARIANTS, debiased, jobs_for


def plan_training(
    dataset: Dataset,
    choice: ModelChoice,
    flags: Changes,
    *,
    bias: Named | None = None,
    levels: Levels = None,
    camera: Path | None = None,
    camera_labelled: Path | None = None,
    recipe: str | None = None,
    variant: str | None = None,
    preset: str = "quick",
    strict: bool = False,
    out: Path | None = None,
) -> TrainingPlan:
    """Fills in what the user left open. `flags` are the settings that they gave."""
    if camera_labelled and not camera:
        raise DcamError(
            "camera_labelled adds to the photos of camera; give that too, if only the same folder"
        )
    earlier = EarlierRun.at(out)
    dataset, choice = earlier.dataset(dataset), earlier.choice(choice)
    fault = bias_for(dataset, "camera" if camera and bias is None else bias, levels)
    possible = _possible_recipes(recipe, variant, choice, dataset, fault)
    backbone, photos = choice.backbone_for(dataset), dataset.counts["train"]
    paper = PaperSettings.settled(preset, {**earlier.preset_settings(preset, "paper"), **flags}, backbone)
    model = choice.spec(dataset, paper)

    began_with = earlier.record.get("settings", {}).get("recipe")
    kind = RECIPES[name := began_with if began_with in possible else possible[0]]
    _require_used(flags, name, model)
    # Training on labels would teach the model that a class without photos never occurs.
    regresses = model.task.name == "regression"
    found: dict = {
        "soft_labels": regresses or (model.is_trained and len(dataset.classes) < len(model.classes))
    }
    if preset == "quick" and not model.is_trained:  # bfloat16 is never chosen for a user's own model.
        found["precision"] = kind.recipe_type().quickest_precision(backbone)
    settings = kind.settled(
        preset, {**found, **earlier.preset_settings(preset, name), **flags}, backbone, photos
    )
    if settings.soft_labels and not model.is_trained:
        raise DcamError("soft_labels needs a trained model to take the probabilities from; give --model")

    if regresses and not settings.soft_labels:
        raise DcamError("a regression model learns its own values for the clean photos; leave soft_labels on")

    own = kind.recipe_type()(settings)
    paper = dataclasses.replace(paper, precision=settings.precision, soft_labels=settings.soft_labels)
    variant = variant or debiased(own.is_deep, multi_bias=fault.is_continuous)
    plan = TrainingPlan(
        command="train",
        title=f"{model.backbone}, trained on “{dataset.name}”",
        dataset=dataset,
        splits=choose_splits(dataset, model, settings),
        model=model,
        bias=fault,
        teacher=teacher_for(dataset, model.is_trained),
        variants=(variant,),
        preset=preset,
        settings=settings,
        flags=tuple(flags),
        recipe=own,
        paper=own if isinstance(own, PaperRecipe) else PaperRecipe(paper),
        jobs=jobs_for([variant], fault.components[0].few_levels(1)),
    )
    plan = dataclasses.replace(plan, notes=tuple(_notes(plan)))
    bias_before = earlier.record.get("settings", {}).get("bias", {})
    return for_camera(plan, camera, camera_labelled, strict, bias_before) if camera else plan


def _possible_recipes(
    named: str | None, variant: str | None, choice: ModelChoice, dataset: Dataset, bias: Bias
) -> list[str]:
    """Those that agree with the other flags and the data, the preferred first."""
    if variant:
        # Pairs have only one level, and neither a bundle nor a mixture has a fixed one to train on.
        can_be_single = not dataset.bundle and len(bias.components) == 1
        allowed = [
            v.name for v in VARIANTS.values() if (bias.is_continuous if v.multi_bias else can_be_single)
        ]
        check_choice("variant", variant, allowed)
    if named:
        check_choice("recipe", named, RECIPES)
    objections = {}
    for name in (names := [named] if named else list(RECIPES)):
        recipe = RECIPES[name].recipe_type()
        if variant and VARIANTS[variant].is_deep != recipe.is_deep:
            objections[name] = f"{variant} is not a variant of the {name} recipe"
        elif choice.cut_layer and recipe.is_deep:
            objections[name] = f"cut_layer is for the paper's recipe; the {name} one takes retrained_share"
        elif dataset.bundle and recipe.needs_clean_photos:
            objections[name] = f"a bundle lacks the clean photos that {name} needs; use --recipe=full"
    if len(objections) == len(names):
        raise DcamError(objections[names[0]])
    return [name for name in names if name not in objections]


def _require_used(flags: Changes, recipe: str, model: ModelSpec) -> None:
    if model.task.name != "caption" and (strays := CAPTION_SETTINGS & flags.keys()):
        raise DcamError(f"{min(strays)} does nothing here, as these photos have no captions")
    if model.is_trained and (strays := TEACHER_SETTINGS & flags.keys()):
        raise DcamError(f"{min(strays)} does nothing here, as your model is the teacher")
    require_used(flags, recipe, {*RECIPES[recipe].declared(), *TEACHER_SETTINGS, *CAPTION_SETTINGS})


def _notes(plan: TrainingPlan) -> Iterator[str]:
    dataset, model, settings = plan.dataset, plan.model, plan.settings
    if settings.precision != "float32" and "precision" not in plan.flags:
        yield (
            "Convolutions were trained and tested in bfloat16, which is quicker on this processor. "
            "The saved model is float32; --precision=float32 uses that throughout."
        )
    if model.is_trained and model.task.classifies and 0 < len(dataset.classes) < len(model.classes):
        taught = "its own probabilities" if settings.soft_labels else "their labels"
        shown = f"{len(dataset.classes)} of the model's {len(model.classes):,} classes"
        yield f"The photos show {shown}, and it trains on {taught}. It may get worse at the others."
    if model.is_trained and dataset.manifest["split_seed"] is not None:
        yield (
            "The test photos were split off at random. If the model was trained on them, its "
            "scores on clean photos are too good; a test folder of other photos avoids that."
        )
    if (used := len(plan.splits["train"]) + len(plan.splits["validation"])) < dataset.counts["train"]:
        yield f"Trained with {used:,} of {dataset.counts['train']:,} photos; --train_photos=0 uses all."
