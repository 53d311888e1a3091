"""The plans behind `train` and `debias`."""

from typing import Any

import tensorflow as tf

from dcam.biases import Bias, Levels, Named, chosen
from dcam.biases.bundled import Bundled
from dcam.biases.day_to_night import DayToNight
from dcam.biases.pairs import Pairs
from dcam.data.dataset import Dataset
from dcam.errors import DcamError, check_choice
from dcam.models.deepening import multiplications
from dcam.training.earlier_run import NO_RUN, EarlierRun
from dcam.training.parts import choose_parts
from dcam.training.plan import Plan, Teacher
from dcam.training.settings import preset_settings
from dcam.training.subjects import ModelChoice
from dcam.training.variants import VARIANTS, recipe_of

# Multiplications for one photo. ResNet18 at 224 pixels has 1.8e9, and ResNet50 4.1e9.
_DEEP_ON_CPU = 2e9


def bias_from_clean(dataset: Dataset, named: Named, levels: Levels) -> Bias:
    """The named bias, whatever degraded photos the dataset has beside its clean ones."""
    bias = chosen(named, levels)
    if isinstance(bias, DayToNight) and not (dataset.manifest.get("night") or dataset.manifest.get("paired")):
        raise DcamError(
            f"{dataset.name}: has no night frames; {DayToNight.name} needs one for each photo, as "
            "--degraded or in a degraded column"
        )
    return bias


def bias_for(dataset: Dataset, named: Named | None, levels: Levels) -> Bias:
    """Pairs, bundles and night frames bring their own bias; other photos get a simulated one."""
    if named == DayToNight.name or (named is None and dataset.manifest.get("night")):
        return bias_from_clean(dataset, DayToNight.name, levels)
    if "bundle" in dataset.manifest:
        bias: Bias = Bundled(dataset.manifest["bundle"]["bias"])
    elif dataset.manifest.get("paired"):
        bias = Pairs()
    else:
        return bias_from_clean(dataset, "blur" if named is None else named, levels)
    if levels is not None or named not in (None, bias.name):
        raise DcamError(f"{dataset.name}: its photos are degraded already, so bias and levels do not apply")
    return bias


def training_plan(
    dataset: Dataset,
    choice: ModelChoice,
    bias: Bias,
    variant: str | None,
    preset: str,
    recipe: str | None,
    earlier: EarlierRun = NO_RUN,
    /,
    **overrides: Any,
) -> Plan:
    bundle, notes = "bundle" in dataset.manifest, []
    # Pairs have no levels to draw. A bundle's training photos have no fixed one, and nor has a mixture.
    kinds = (
        [False] if not bias.is_continuous else [True] if bundle or len(bias.components) > 1 else [True, False]
    )
    if variant:
        check_choice("variant", variant, [v.name for v in VARIANTS.values() if v.multi_bias in kinds])
        if recipe_of([variant], recipe) not in (None, VARIANTS[variant].recipe):
            raise DcamError(f"{variant} belongs to the paper's recipe, but the recipe is {recipe}")
        recipe = VARIANTS[variant].recipe
    if choice.cut_layer:
        if recipe == "deep":
            raise DcamError("cut_layer belongs to the paper's recipe; the deep one takes retrained_share")
        recipe = recipe or "paper"
    subject = choice.subject(dataset, preset_settings(preset, recipe or "deep", **overrides)[0], earlier)
    if recipe is None:
        affordable = (
            tf.config.list_physical_devices("GPU") or multiplications(subject.network) <= _DEEP_ON_CPU
        )
        recipe = "deep" if affordable else "paper"
        if not affordable:
            notes.append(
                "With a model this large and no GPU, only the last block is retrained. --recipe=deep "
                "retrains it all: that takes several times as long, and holds up better under strong bias."
            )
    changes = earlier.quick(choice.quick_changes(dataset))
    settings, deep = preset_settings(preset, recipe, dataset.counts["train"], changes, **overrides)
    variant = variant or f"debiased_{'mb' if kinds[0] else 'sb'}_{'deep' if deep else 'mt'}"
    parts = choose_parts(dataset, subject, settings)
    used, there = len(parts["train"]) + len(parts["validation"]), dataset.counts["train"]
    if used < there:
        notes.append(f"Trained with {used:,} of {there:,} photos; --train_photos=0 uses all.")
    return Plan(
        command="train",
        title=f"{variant} on {dataset.name}",
        dataset=dataset,
        parts=parts,
        subject=subject,
        bias=bias,
        preset=preset,
        settings=settings,
        deep=deep,
        teacher=Teacher.STORED if bundle else Teacher.GIVEN if subject.is_trained else Teacher.TRAINED,
        variants=(variant,),
        single_model=True,
        notes=notes,
    )
