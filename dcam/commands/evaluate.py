"""Scores a model and its teacher at each level of a bias, and writes a report.

    dcam evaluate --model=DIR --data=DIR --out=DIR [--bias=all]

The biases and levels default to those that the model was trained for. With several, the report has a table of
accuracy and PCC by bias and level. --model also takes a plain Keras classifier.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands import shared_flags
from dcam.commands.script import Script
from dcam.errors import DcamError

_SETTINGS = ("test_photos", "batch_size", "cache", "cache_gb", "precision", "xla")


def _evaluate(
    out: str,
    dry_run: bool,
    bias: str | None = None,
    levels: list[str] | None = None,
    split: str | None = None,
    **options: Any,
) -> None:
    from dcam.commands.printing import print_costs, print_summary
    from dcam.models.model_folder import locate
    from dcam.runs.earlier_run import EarlierRun
    from dcam.runs.evaluate import plan_for_classifier, plan_for_folder, run_evaluation
    from dcam.runs.model_spec import is_classifier
    from dcam.settings import Settings

    model, numbers = Path(options["model"]).expanduser(), shared_flags.parse_levels(levels)
    dataset = shared_flags.take_dataset(options)
    if is_classifier(options["model"]):
        choice = shared_flags.take_model_choice(options)
        spec = choice.spec(dataset, Settings(), EarlierRun.at(Path(out).expanduser()))
        plan = plan_for_classifier(spec, dataset, bias, numbers, split, options)
    else:
        del options["model"]
        if strays := options.keys() - set(_SETTINGS):
            raise DcamError(f"--{min(strays)} applies only when --model is a .keras file")
        plan = plan_for_folder(locate(model), dataset, bias, numbers, split, options)
    if dry_run:
        print_costs(plan)
    else:
        print_summary(run_evaluation(plan, Path(out).expanduser()))


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    shared_flags.model_flag(script)
    script.flag("out", str, None, "The folder for the report.", required=True)
    shared_flags.data_flags(script)
    script.flag(
        "split", str, None, "train, validation, test or all. Default: test, or all of new, unsplit photos."
    )
    shared_flags.settings_flags(script, *_SETTINGS)
    shared_flags.own_model_flags(script)
    script.flag("image_size", int, None, "The side to resize to, if your model takes any size.")
    shared_flags.server_flags(script)
    script.run(_evaluate, trains=True)
