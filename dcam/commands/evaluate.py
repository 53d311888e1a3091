"""Scores a model and its teacher at each level of a bias, and writes a report.

    dcam evaluate --model=DIR --data=DIR --out=DIR [--bias=all]

The biases and levels default to those that the model was trained for. With several, the report has a table of
accuracy and PCC by bias and level. --model also takes a plain Keras classifier.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.commands import shared_flags
from dcam.commands.script import Script
from dcam.errors import DcamError

if TYPE_CHECKING:
    from dcam.data.dataset import Dataset
    from dcam.runs.evaluate import EvaluationPlan

_SETTINGS = ("test_photos", "batch_size", "cache", "cache_gb", "precision", "xla")


def model_flags(script: Script) -> None:
    """`dcam check` takes these too."""
    text = "Your .keras file, a model folder, the --out of `dcam train`, or imagenet:BACKBONE."
    script.flag("model", str, None, text, required=True)
    shared_flags.own_model_flags(script)
    script.flag("image_size", int, None, "The side to resize to, if your model takes any size.")


def plan_from(dataset: "Dataset", options: dict[str, Any], out: Path | None) -> "EvaluationPlan":
    from dcam.models.model_folder import locate
    from dcam.runs.earlier_run import EarlierRun
    from dcam.runs.evaluate import plan_for_classifier, plan_for_folder
    from dcam.runs.model_spec import is_classifier
    from dcam.settings import Settings

    bias, levels, split = (options.pop(name, None) for name in ("bias", "levels", "split"))
    numbers = shared_flags.parse_levels(levels)
    if is_classifier(options["model"]):
        spec = shared_flags.take_model_choice(options).spec(dataset, Settings(), EarlierRun.at(out))
        return plan_for_classifier(spec, dataset, bias, numbers, split, options)
    folder = Path(options.pop("model")).expanduser()
    if strays := options.keys() - set(_SETTINGS):
        raise DcamError(f"--{min(strays)} applies only when --model is a .keras file")
    return plan_for_folder(locate(folder), dataset, bias, numbers, split, options)


def _evaluate(out: str, dry_run: bool, **options: Any) -> None:
    from dcam.commands.printing import print_costs, print_summary
    from dcam.runs.evaluate import run_evaluation

    folder = Path(out).expanduser()
    plan = plan_from(shared_flags.take_dataset(options), options, folder)
    if dry_run:
        print_costs(plan)
    else:
        print_summary(run_evaluation(plan, folder))


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    model_flags(script)
    script.flag("out", str, None, "The folder for the report.", required=True)
    shared_flags.data_flags(script)
    script.flag(
        "split", str, None, "train, validation, test or all. Default: test, or all of new, unsplit photos."
    )
    shared_flags.settings_flags(script, *_SETTINGS)
    shared_flags.server_flags(script)
    script.run(_evaluate, trains=True)
