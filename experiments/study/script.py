"""The command line of every study."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.flags.data import parse_levels, strict_flag, table_flags, take_table_rules
from dcam.commands.flags.model import backbone_flags, feeding_flags
from dcam.commands.flags.training import recipe_flags, server_flags
from dcam.commands.script import Script, one_of
from dcam.registries import RECIPES
from dcam.settings import CAPTION_SETTINGS, PRESETS

from .declaration import Study

USUAL_FLAGS = "data out levels split road backbone weights recipe variants seeds preset strategy dry_run"


def study_flags(script: Script, backbones: str, captions: bool) -> None:
    """Those that one study shares with all five."""
    backbone_flags(script, f"{backbones}. Several, with commas, are compared")
    script.flag(
        "recipe", str, f"{one_of(RECIPES)}. paper trains the paper's six variants, and the others four more."
    )
    script.flag(
        "variants", list, "Train only these, beside regular. Default: the paper's six, and debiased_mb_deep."
    )
    script.flag("seeds", int, "How many times to repeat the study, each with the next seed.", 1)
    strict_flag(script)
    script.flag(
        "preset", str, f"{one_of(PRESETS)}; it sets the hyperparameters. Default: paper on a GPU, else quick."
    )
    recipe_flags(script, RECIPES, without=("soft_labels", *(() if captions else CAPTION_SETTINGS)))
    server_flags(script)


def run_and_print(study: Study, dry_run: bool, **options: Any) -> None:
    from dcam.commands.printing import print_costs, print_summary

    from .plan import plan_study
    from .runner import run_study

    plan = plan_study(study, **options)
    if dry_run:
        for each in itertools.chain([plan], (make() for make in plan.compared)):
            print_costs(each)
    else:
        print_summary(run_study(plan))


def study_script(study: Study, doc: str | None, argv: Sequence[str] | None = None) -> None:
    script = Script(doc, argv, USUAL_FLAGS)
    script.flag("data", str, f"Any {study.task} data, or scenes. Default: {study.data}.")
    script.flag("out", Path, f"The run's folder. Default: runs/{study.name}-DATA-BACKBONE-PRESET.")
    script.flag("levels", list, f"Default: {','.join(f'{level:g}' for level in study.levels)}.")
    table_flags(script)
    feeding_flags(script, "value_range")
    if study.data == "ntcir12":
        script.flag(
            "split", str, "How to split NTCIR-12: day (the default), or random, as --preset=paper does."
        )
    if study.task != "caption":
        script.flag("road", bool, "Add the ROAD test of each map's faithfulness to the report.", False)
        script.flag("road_photos", int, "How many test photos that takes.", 64, lower_bound=2)
    study_flags(script, ",".join(study.backbones), study.task == "caption")

    def work(road: bool = False, road_photos: int = 0, **options: Any) -> None:
        levels, rules = parse_levels(options.pop("levels", None)), take_table_rules(options)
        run_and_print(study, levels=levels, rules=rules, road_photos=road_photos if road else 0, **options)

    script.run(work, trains=True)
