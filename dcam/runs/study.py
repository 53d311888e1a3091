"""`dcam study1` to `study5`: every variant is trained and tested, on one backbone or several."""

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from dcam import cluster
from dcam.biases import Levels, chosen
from dcam.data import ntcir12
from dcam.data.dataset import Dataset
from dcam.data.labels import BY_EVIDENCE, LabelRules
from dcam.data.sources import open_data, open_listed
from dcam.errors import DcamError, check_choice
from dcam.evaluation.claims import Claim
from dcam.models.backbones import BACKBONES, SOURCE_NAMES
from dcam.runs.bias_choice import bias_from_clean
from dcam.runs.earlier_run import EarlierRun
from dcam.runs.frame import Summary, concluded, started
from dcam.runs.model_spec import backbone_spec
from dcam.runs.plan import TrainingPlan
from dcam.runs.road_in_study import road_test
from dcam.runs.seeds import run_seeds
from dcam.runs.splits import choose_splits
from dcam.runs.study_declaration import Study
from dcam.training.presets import preset_settings
from dcam.training.teachers import TrainedTeacher
from dcam.training.variants import VARIANTS, recipe_of

# What replaces a backbone of the paper's whose weights cannot be had. Any other is left out.
STAND_INS = {"inception_v3": "resnet18", "resnet50": "resnet50_v15"}
# What a further backbone trains, unless the preset is `paper` or variants are named.
_COMPARED = ("finetuned_sb_st", "debiased_sb_mt")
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


def run_study(plan: StudyPlan) -> Summary | None:
    with started(plan, plan.folder) as folder:
        by_seed = run_seeds(plan, folder)
        has_road = plan.road_photos and cluster.is_chief()
        road = road_test(plan, folder, by_seed[0][0], plan.road_photos) if has_road else None
        others = (run_study(make()) for make in plan.compared)
        compared = [other.by_bias[0] for other in others if other]
        return concluded(plan, folder, by_seed, claims=plan.claims, compared=compared, road=road)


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
    rules: LabelRules = BY_EVIDENCE,
    levels: Levels = None,
    split: str | None = None,
    road_photos: int = 0,
    **flags: Any,
) -> StudyPlan:
    """Fills in what the user left open, with the paper's choices where they can be had."""
    # Bad flags are refused before any download.
    recipe = recipe_of(variants, recipe) or "paper"
    preset_settings(preset or "quick", recipe, flags)
    levels = chosen(study.bias, levels or study.levels).levels
    named = list(dict.fromkeys(name.strip() for name in backbone.split(","))) if backbone else []
    for name in named:
        check_choice("backbone", name, BACKBONES)
    if not 1 <= seeds <= MAX_SEEDS:
        raise DcamError(f"seeds must be from 1 to {MAX_SEEDS}; received {seeds}")

    notes: list[str] = []
    in_out, may_swap = EarlierRun.at(out), preset != "paper"
    open_named = functools.cache(functools.partial(_open, study, split, strict, rules))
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

    parts = [study.name, dataset.name, names[0], preset, *[recipe] * (recipe != "paper")]
    root = out or Path("runs", re.sub(r"[^\w.-]+", "_", "-".join(parts)))
    folders = {name: root / "backbones" / name for name in names} | {names[0]: root}
    earlier = {name: EarlierRun.at(folders[name]) for name in names}
    starts = {name: fetch(name, earlier[name].weights(BACKBONES[name], weights)) for name in names}
    wanted = variants or [name for name, each in VARIANTS.items() if each.recipe in ("paper", recipe)]

    def plan_for(name: str) -> StudyPlan:
        is_first = name == names[0]
        is_brief = not (is_first or variants or preset == "paper")
        on_scenes = study.quick_on_scenes.get(name, {}) if dataset.name == study.scenes else {}
        # Version 1 had the same preset for all, so a backbone that such a run has yet to reach gets it too.
        tuned = BACKBONES[name].quick_changes | {
            "paper": {**BACKBONES[name].quick, **study.quick, **on_scenes}
        }
        tuned = {} if earlier[names[0]].record.get("version") == 1 else tuned
        own_flags = {"single_levels": 1} | flags if is_brief else flags
        recorded = earlier[name].preset_settings(preset)
        settings, own = preset_settings(preset, recipe, own_flags, dataset.counts["train"], tuned, recorded)
        model = backbone_spec(name, weights, starts[name], dataset, image_size, settings)
        return StudyPlan(
            command=study.name,
            title=study.title,
            dataset=dataset,
            splits=choose_splits(dataset, model, settings, earlier[name]),
            model=model,
            bias=bias_from_clean(dataset, study.bias, levels),
            teacher=TrainedTeacher(),
            variants=_COMPARED if is_brief else tuple(each for each in VARIANTS if each in wanted),
            preset=preset,
            settings=settings,
            flags=tuple(flags),
            seed_count=seeds,
            notes=tuple(notes),
            recipe=own,
            single_model=False,
            folder=folders[name],
            claims=study.claims,
            compared=tuple(functools.partial(plan_for, other) for other in names[1:] if is_first),
            road_photos=road_photos if is_first else 0,
        )

    return plan_for(names[0])


def _open(study: Study, split: str | None, strict: bool, rules: LabelRules, name: str) -> Dataset:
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
