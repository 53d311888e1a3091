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
    from dcam.runs.plan import TrainingPlan


def training_flags(script: Script) -> None:
    """All but --out, --recipe and --variant; `dcam bundle` takes these too."""
    shared_flags.data_flags(script)
    script.flag(
        "model",
        str,
        None,
        "Your own classifier, as a .keras or .h5 file, a model folder, or imagenet:BACKBONE.",
    )
    shared_flags.own_model_flags(script)
    script.flag("cut_layer", str, None, "Your model's last frozen layer, under the paper's recipe.")
    shared_flags.backbone_flags(script, "resnet50_v15 with a GPU, else resnet18")
    script.flag("preset", str, "quick", "smoke, quick or paper; it sets the flags below.")
    shared_flags.settings_flags(script, without=["single_levels"])


def plan_from(options: dict[str, Any], out: Path | None = None) -> "TrainingPlan":
    from dcam.runs.bias_choice import bias_for
    from dcam.runs.camera_survey import for_camera
    from dcam.runs.earlier_run import EarlierRun
    from dcam.runs.train import plan_training

    choice, levels = (
        shared_flags.take_model_choice(options),
        shared_flags.parse_levels(options.pop("levels", None)),
    )
    strict, camera, earlier = options["strict"], options.pop("camera", None), EarlierRun.at(out)
    dataset = shared_flags.take_dataset(options)
    bias = bias_for(dataset, options.pop("bias", camera and "camera"), levels)
    variant, preset, recipe = (options.pop(name, None) for name in ("variant", "preset", "recipe"))
    plan = plan_training(dataset, choice, bias, variant, preset, recipe, options, earlier)
    return for_camera(plan, Path(camera).expanduser(), strict, earlier) if camera else plan


def _train(out: str, dry_run: bool, **options: Any) -> None:
    from dcam.commands.printing import print_costs, print_summary
    from dcam.runs.train import run_training

    folder = Path(out).expanduser()
    plan = plan_from(options, folder)
    if dry_run:
        print_costs(plan)
    else:
        print_summary(run_training(plan, folder))


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("out", str, None, "The run's folder.", required=True)
    script.flag("recipe", str, None, "deep or paper. Default: deep, but paper for a large model on a CPU.")
    script.flag("variant", str, None, "Default: debiased_mb_deep or debiased_mb_mt; sb for real pairs.")
    script.flag("camera", str, None, "A folder of your camera's photos: train for the faults that they have.")
    training_flags(script)
    shared_flags.server_flags(script)
    script.run(_train, trains=True)
