"""Scores a model and its teacher at each level of a bias, and writes a report.

    dcam evaluate --model=DIR --data=DIR --out=DIR [--bias=all]

The biases and levels default to those that the model was trained for. With several, the report has a table of
accuracy and PCC by bias and level. --model also takes a plain Keras classifier.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.commands.flags.data import boxes_flag, data_flags, parse_levels, take_dataset
from dcam.commands.flags.model import MAPPING, any_model_flags, take_model_choice, take_stored
from dcam.commands.flags.training import server_flags, settings_flags
from dcam.commands.script import Script

if TYPE_CHECKING:
    from dcam.data.dataset import Dataset
    from dcam.runs.evaluate import EvaluationPlan

_SETTINGS = ("test_photos", "batch_size", "cache", "cache_gb", "precision", "xla")


def plan_from(dataset: "Dataset", options: dict[str, Any], out: Path | None) -> "EvaluationPlan":
    from dcam.runs.earlier_run import EarlierRun
    from dcam.runs.evaluate import plan_for_classifier, plan_for_folder
    from dcam.runs.model_choice import is_classifier

    bias, levels, split = (options.pop(name, None) for name in ("bias", "levels", "split"))
    numbers, earlier = parse_levels(levels), EarlierRun.at(out)
    dataset = earlier.dataset(dataset)
    if is_classifier(options["model"]):
        choice = take_model_choice(options)
        return plan_for_classifier(choice, dataset, bias, numbers, split, options, earlier)
    return plan_for_folder(take_stored(options, _SETTINGS), dataset, bias, numbers, split, options)


def _evaluate(out: Path, dry_run: bool, **options: Any) -> None:
    from dcam.commands.printing import print_costs, print_summary
    from dcam.runs.evaluate import run_evaluation

    plan = plan_from(take_dataset(options), options, out)
    if dry_run:
        print_costs(plan)
    else:
        print_summary(run_evaluation(plan, out))


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    any_model_flags(script, MAPPING)
    script.flag("out", Path, "The folder for the report.", required=True)
    data_flags(script)
    script.flag("split", str, "train, validation, test or all. Default: test, or all of new, unsplit photos.")
    settings_flags(script, _SETTINGS)
    boxes_flag(script)
    server_flags(script)
    script.run(_evaluate, trains=True)
