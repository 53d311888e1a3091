"""The command line of every study."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands import shared_flags
from dcam.commands.script import Script
from dcam.runs.study_declaration import Study
from dcam.settings import CAPTION_SETTINGS


def study_flags(script: Script, backbones: str, captions: bool) -> None:
    """Those that one study shares with all five."""
    shared_flags.backbone_flags(script, f"{backbones}. Several, with commas, are compared")
    script.flag(
        "recipe", str, None, "paper (the default), or deep, which adds four variants that retrain all."
    )
    script.flag("variants", list, None, "Train only these, beside regular. Default: all of the recipe.")
    script.flag("seeds", int, 1, "How many times to repeat the study, each with the next seed.")
    shared_flags.strict_flag(script)
    script.flag(
        "preset",
        str,
        None,
        "smoke, quick or paper; it sets the flags below. Default: paper on a GPU, else quick.",
    )
    shared_flags.settings_flags(script, without=("soft_labels", *(() if captions else CAPTION_SETTINGS)))
    shared_flags.server_flags(script)


def run_and_print(study: Study, dry_run: bool, **options: Any) -> None:
    from dcam.commands.printing import print_costs, print_summary
    from dcam.runs.study import plan_study, run_study

    plan = plan_study(study, **options)
    if dry_run:
        for each in itertools.chain([plan], (make() for make in plan.compared)):
            print_costs(each)
    else:
        print_summary(run_study(plan))


def study_script(study: Study, doc: str | None, argv: Sequence[str] | None) -> None:
    script = Script(doc, argv)
    script.flag("data", str, None, f"Any {study.task} data, or scenes. Default: {study.data}.")
    script.flag("out", str, None, f"The run's folder. Default: runs/{study.name}-DATA-BACKBONE-PRESET.")
    script.flag("levels", list, None, f"Default: {','.join(f'{level:g}' for level in study.levels)}.")
    shared_flags.label_flags(script)
    if study.data == "ntcir12":
        script.flag("split", str, None, "How to split NTCIR-12: random (the default), or by day.")
    if study.task != "caption":
        script.flag("road", bool, False, "Add the ROAD test of each map's faithfulness to the report.")
        script.flag("road_photos", int, 64, "How many test photos that takes.", lower_bound=2)
    study_flags(script, ",".join(study.backbones), study.task == "caption")

    def work(
        dry_run: bool, out: str | None = None, road: bool = False, road_photos: int = 0, **options: Any
    ) -> None:
        levels = shared_flags.parse_levels(options.pop("levels", None))
        folder = Path(out).expanduser() if out else None
        rules = shared_flags.take_label_rules(options)
        run_and_print(
            study, dry_run, out=folder, levels=levels, rules=rules, road_photos=road * road_photos, **options
        )

    script.run(work, trains=True)
