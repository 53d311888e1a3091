"""Trains a classifier whose heatmaps stay right on degraded photos.

    dcam train --data=DIR --out=DIR [--model=mine.keras --scaling=NAME --classes=A,B | --backbone=NAME]

Your model is the teacher, and is left unchanged; a backbone is first trained on the clean photos to be one.
Writes OUT/model and OUT/report.html, with before and after at each level. Run it again to resume.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.commands import shared_flags
from dcam.commands.script import Script

if TYPE_CHECKING:
    from dcam.training.plan import Plan


def training_flags(script: Script) -> None:
    """All but --out, --recipe and --variant; `dcam bundle` takes these too."""
    shared_flags.data_flags(script)
    script.flag("model", str, None, "Your own classifier, as a .keras file, or imagenet:BACKBONE.")
    shared_flags.own_model_flags(script)
    script.flag("cut_layer", str, None, "Your model's last frozen layer, under the paper's recipe.")
    shared_flags.backbone_flags(script, "resnet50_v15 with a GPU, else resnet18")
    script.flag("preset", str, "quick", "smoke, quick or paper; it sets the flags below.")
    shared_flags.settings_flags(script, without=["single_levels"])


def plan_from(options: dict[str, Any], out: Path | None = None) -> "Plan":
    from dcam.training.earlier_run import EarlierRun
    from dcam.training.plans import bias_for, training_plan

    choice, levels = (
        shared_flags.take_model_choice(options),
        shared_flags.parse_levels(options.pop("levels", None)),
    )
    dataset = shared_flags.take_dataset(options)
    bias = bias_for(dataset, options.pop("bias", None), levels)
    variant, preset, recipe = (options.pop(name, None) for name in ("variant", "preset", "recipe"))
    return training_plan(dataset, choice, bias, variant, preset, recipe, EarlierRun.at(out), **options)


def _train(out: str, dry_run: bool, **options: Any) -> None:
    from dcam.report.terminal import run_and_print

    folder = Path(out).expanduser()
    run_and_print(plan_from(options, folder), folder, dry_run)


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("out", str, None, "The run's folder.", required=True)
    script.flag("recipe", str, None, "deep or paper. Default: deep, but paper for a large model on a CPU.")
    script.flag("variant", str, None, "Default: debiased_mb_deep or debiased_mb_mt; sb for real pairs.")
    training_flags(script)
    shared_flags.server_flags(script)
    script.run(_train, trains=True)
