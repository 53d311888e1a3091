"""Trains a classifier whose heatmaps stay right on degraded photos.

    dcam train --data=DIR --out=DIR [--model=mine.keras | --backbone=NAME] [--bias=NAME | --camera=DIR]

Your model is the teacher, and is left unchanged; a backbone is first trained on the clean photos to be one.
Writes OUT/model and OUT/report.html, with before and after at each level. Run it again to resume.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.commands.flags.data import boxes_flag, data_flags, parse_levels, take_dataset
from dcam.commands.flags.model import backbone_flags, own_model_flags, take_model_choice
from dcam.commands.flags.training import recipe_flags, server_flags
from dcam.commands.script import Script, one_of
from dcam.registries import RECIPES
from dcam.settings import PRESETS

if TYPE_CHECKING:
    from dcam.runs.plan import TrainingPlan

USUAL_FLAGS = "data model backbone out bias levels camera degraded recipe preset"
USUAL_FLAGS += " train_photos dry_run"


def training_flags(script: Script, recipes: Collection[str]) -> None:
    """`dcam bundle` takes these too."""
    data_flags(script)
    script.flag(
        "model", str, "Your own classifier, as a .keras or .h5 file, a model folder, or imagenet:BACKBONE."
    )
    own_model_flags(script)
    script.flag("cut_layer", str, "Your model's last frozen layer, under the paper's recipe.")
    backbone_flags(script, "resnet50_v15 with a GPU, else resnet18")
    script.flag("preset", str, f"{one_of(PRESETS)}; it sets the hyperparameters.", "quick")
    recipe_flags(script, recipes, without=["single_levels"])


def plan_from(options: dict[str, Any], out: Path | None = None) -> "TrainingPlan":
    from dcam.runs.train_plan import plan_training

    choice, levels = take_model_choice(options), parse_levels(options.pop("levels", None))
    named = {
        name: options.pop(name, None)
        for name in ("bias", "camera", "camera_labelled", "recipe", "variant", "preset")
    }
    named |= {"levels": levels, "strict": options["strict"], "out": out}
    return plan_training(take_dataset(options), choice, options, **named)


def _train(out: Path, dry_run: bool, **options: Any) -> None:
    from dcam.commands.printing import print_costs, print_summary
    from dcam.runs.train import run_training

    plan = plan_from(options, out)
    if dry_run:
        print_costs(plan)
    else:
        print_summary(run_training(plan, out))


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv, USUAL_FLAGS)
    script.flag("out", Path, "The run's folder.", required=True)
    script.flag("recipe", str, f"{one_of(RECIPES)}. Default: deep; full for a bundle.")
    script.flag("variant", str, "Default: debiased_mb_deep or debiased_mb_mt; sb for real pairs.")
    script.flag("camera", Path, "A folder of your camera's photos: train for their faults and their look.")
    script.flag("camera_labelled", Path, "Class folders with a few labelled photos from that camera.")
    training_flags(script, RECIPES)
    boxes_flag(script)
    server_flags(script)
    script.run(_train, trains=True)
