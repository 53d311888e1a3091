"""From a study's declaration and the user's flags to its plan, for one backbone or several."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from dcam.biases import Levels, chosen
from dcam.data import ntcir12
from dcam.data.dataset import Dataset
from dcam.data.feeding import Feeding
from dcam.data.labels import BY_EVIDENCE, TableRules
from dcam.data.sources import open_data, open_listed
from dcam.data.value_range import AUTO
from dcam.errors import DcamError, check_choice
from dcam.features.live import FeatureSource
from dcam.features.sources import FeatureSources
from dcam.models.backbones.backbone import SOURCE_NAMES
from dcam.recipes import require_used
from dcam.recipes.paper import PaperSettings
from dcam.recipes.paper.recipe import PaperRecipe
from dcam.registries import BACKBONES, RECIPES
from dcam.runs.bias_choice import bias_from_clean
from dcam.runs.earlier_run import EarlierRun
from dcam.runs.model_spec import backbone_spec
from dcam.runs.plan import Plan, TrainingPlan
from dcam.runs.splits import choose_splits
from dcam.training.teachers import TrainedTeacher
from dcam.training.variants import VARIANTS, Job, jobs_for

from .claims import Claim
from .declaration import Study

# What replaces a backbone of the paper's whose weights cannot be had. Any other is left out.
STAND_INS = {"inception_v3": "resnet18", "resnet50": "resnet50_v15"}
# What a further backbone trains, unless the preset is `paper` or variants are named.
_COMPARED = ("finetuned_sb_st", "debiased_sb_mt")
_USUAL = [*(name for name, each in VARIANTS.items() if not each.is_deep), "debiased_mb_deep"]
_SHARED = ("train_photos", "test_photos", "single_levels")
MAX_SEEDS = 100


@dataclasses.dataclass(frozen=True, kw_only=True)
class StudyPlan(TrainingPlan):
    """A study's run for one backbone."""

    folder: Path
    claims: tuple[Claim, ...]
    compared: tuple[Callable[[], "StudyPlan"], ...]
    """Each makes the plan for a further backbone. They are called in turn, so that memory holds only one."""
    road_photos: int
    """How many test photos the ROAD test takes; 0 leaves it out."""

    def only_level(self, job: Job) -> float | None:
        return job.level

    def sources(self, features: FeatureSources) -> list[FeatureSource]:
        """The paper's network tests the teacher, whatever the recipe."""
        return super().sources(features) + Plan.sources(self, features)

    def model_path(self, seed: int, name: str) -> Path:
        return self.folder / f"models/seed{seed}/{name}"


def plan_study(
    study: Study,
    *,
    out: Path | None = None,
    data: str | None = None,
    backbone: str | None = None,
    weights: str = "imagenet",
    preset: str | None = None,
    recipe: str | None = None,
    variants: Sequence[str] = (),
    seeds: int = 1,
    image_size: int | None = None,
    strict: bool = False,
    rules: TableRules = BY_EVIDENCE,
    levels: Levels = None,
    split: str | None = None,
    road_photos: int = 0,
    value_range: str = AUTO,
    **flags: Any,
) -> StudyPlan:
    """Fills in what the user left open, with the paper's choices where they can be had."""
    # Bad flags are refused before any download.
    is_usual, recipe = not (variants or recipe), _recipe_for(variants, recipe)
    require_used(flags, recipe, {*PaperSettings.declared(), *RECIPES[recipe].declared()})
    for kind in (PaperSettings, RECIPES[recipe]):
        kind.settled(preset or "quick", flags)
    levels = chosen(study.bias, levels or study.levels).levels
    named = list(dict.fromkeys(name.strip() for name in backbone.split(","))) if backbone else []
    for name in named:
        check_choice("backbone", name, BACKBONES)
    if not 1 <= seeds <= MAX_SEEDS:
        raise DcamError(f"seeds must be from 1 to {MAX_SEEDS}; received {seeds}")

    notes: list[str] = []
    in_out, may_swap = EarlierRun.at(out), preset != "paper"
    open_named = functools.cache(functools.partial(_open, study, split, preset, strict, rules))
    if not data and may_swap and in_out.lacks(study.data, "scenes", open_named, notes):
        data = "scenes"
    dataset = open_named(data or study.data)
    names = named or list(study.backbones)
    if len(names) > 1 and weights.lower() not in ("imagenet", "none", *SOURCE_NAMES):
        raise DcamError(f"--weights={weights} can fit only one of {', '.join(names)}; name it as --backbone")
    fetch = functools.cache(lambda name, source: BACKBONES[name].starting_weights(source))
    if may_swap and not named:
        names = _reachable(study, fetch, weights, in_out, notes)
    preset = preset or ("paper" if tf.config.list_physical_devices("GPU") and not notes else "quick")
    notes += filter(None, [dataset.manifest.get("note")])

    parts = [study.name, dataset.name, names[0], preset, *([] if is_usual or recipe == "paper" else [recipe])]
    root = out or Path("runs", re.sub(r"[^\w.-]+", "_", "-".join(parts)))
    folders = {name: root / "backbones" / name for name in names} | {names[0]: root}
    earlier = {name: EarlierRun.at(folders[name]) for name in names}
    starts = {name: earlier[name].start(fetch(name, earlier[name].weights(weights))) for name in names}
    dataset, recipe_type = earlier[names[0]].dataset(dataset), RECIPES[recipe].recipe_type()
    wanted = variants or [name for name, each in VARIANTS.items() if recipe_type.is_deep or not each.is_deep]
    if is_usual:
        wanted = earlier[names[0]].record.get("settings", {}).get("variants", _USUAL)

    def plan_for(name: str) -> StudyPlan:
        is_first = name == names[0]
        is_brief = not (is_first or variants or preset == "paper")
        on_scenes = study.quick_on_scenes.get(name, {}) if dataset.name == study.scenes else {}
        tuned = {"paper": {**study.quick, **on_scenes}} if preset == "quick" else {}
        own_flags = {"single_levels": 1} | flags if is_brief else flags

        trained = _COMPARED if is_brief else tuple(each for each in VARIANTS if each in wanted)

        def settled(kind: str, **usual: Any) -> Any:
            chosen = {
                **usual,
                **tuned.get(kind, {}),
                **earlier[name].preset_settings(preset, kind),
                **own_flags,
            }
            return RECIPES[kind].settled(preset, chosen, name, dataset.counts["train"])

        paper = PaperRecipe(settled("paper"))
        shared = _beside(paper.settings) if is_usual else {}
        is_deep = any(VARIANTS[each].is_deep for each in trained) or not (is_usual or recipe == "paper")
        own = recipe_type(settled(recipe, **shared)) if is_deep else paper
        feeding, bias = Feeding(value_range=value_range), bias_from_clean(dataset, study.bias, levels)
        model = backbone_spec(
            name, weights, starts[name], dataset, image_size, paper.settings, feeding=feeding
        )
        return StudyPlan(
            command=study.name,
            title=study.title,
            dataset=dataset,
            splits=choose_splits(dataset, model, own.settings),
            model=model,
            bias=bias,
            teacher=TrainedTeacher(),
            variants=trained,
            preset=preset,
            settings=own.settings,
            flags=tuple(flags),
            seed_count=seeds,
            notes=tuple(notes),
            recipe=own,
            paper=paper,
            jobs=jobs_for(trained, bias.few_levels(own.settings.single_levels)),
            folder=folders[name],
            claims=study.claims,
            compared=tuple(functools.partial(plan_for, other) for other in names[1:] if is_first),
            road_photos=road_photos if is_first else 0,
        )

    return plan_for(names[0])


def _beside(paper: PaperSettings) -> dict[str, int]:
    """Ours gets the paper's variants' photos and levels, but fewer epochs, since each costs six of theirs."""
    return {each: getattr(paper, each) for each in _SHARED} | {"epochs": round(paper.epochs * 2 / 3)}


def _recipe_for(variants: Sequence[str], named: str | None) -> str:
    """The paper's variants can run beside those of any recipe."""
    for name in variants:
        check_choice("variant", name, VARIANTS)
    deep = [name for name in variants if VARIANTS[name].is_deep]
    check_choice(
        "recipe", recipe := named or (next(iter(RECIPES)) if deep or not variants else "paper"), RECIPES
    )
    if deep and not RECIPES[recipe].recipe_type().is_deep:
        raise DcamError(f"{deep[0]} is not a variant of the {recipe} recipe")
    return recipe


def _open(
    study: Study, split: str | None, preset: str | None, strict: bool, rules: TableRules, name: str
) -> Dataset:
    if preset == "paper" and ntcir12.is_at(Path(name).expanduser()):
        split = split or "random"
    if split is None:
        dataset = open_data(study.scenes if name == "scenes" else name, strict, rules=rules)
    elif ntcir12.is_at(Path(name).expanduser()):
        dataset = open_listed(ntcir12.list_photos(Path(name).expanduser(), split), strict)
    else:
        raise DcamError(f"--split applies to a folder of NTCIR-12 as it is distributed, not to {name}")
    if dataset.task != study.task or dataset.bundle:
        kind = "privacy bundle" if dataset.bundle else f"{dataset.task} dataset"
        raise DcamError(f"{name}: is a {kind}, but {study.name} needs clean {study.task} photos")
    return dataset


def _reachable(
    study: Study, fetch: Callable[[str, str], object], weights: str, earlier: EarlierRun, notes: list[str]
) -> list[str]:
    """The paper's backbones. One whose weights cannot be had is replaced or left out."""
    names = []
    for name in study.backbones:
        stand_in = STAND_INS.get(name) if weights.lower() != "keras" else None  # Only timm has the stand-ins.
        is_lacking = earlier.lacks(name, stand_in, lambda each: fetch(each, weights), notes)
        names.append(stand_in if is_lacking else name)
    # With none left, fetching the first again gives the error that says what to do.
    return [name for name in names if name] or [study.backbones[0]]
