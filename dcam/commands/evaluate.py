"""Scores a model and its teacher at each level of a bias, and writes a report.

    dcam evaluate --model=DIR --data=DIR --out=DIR

The bias and its levels default to those that the model was trained for.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands import shared_flags
from dcam.commands.script import Script


def _evaluate(
    model: str,
    data: str,
    out: str,
    strict: bool,
    degraded: str | None = None,
    bias: str | None = None,
    levels: list[str] | None = None,
    split: str | None = None,
    **overrides: Any,
) -> None:
    from dcam.data.sources import open_data
    from dcam.models.model_folder import locate
    from dcam.report.terminal import run_and_print
    from dcam.training.plans import evaluation_plan

    folder, numbers = locate(Path(model).expanduser()), shared_flags.numbers("levels", levels)
    plan = evaluation_plan(folder, open_data(data, strict, degraded), bias, numbers, split, **overrides)
    run_and_print(plan, Path(out).expanduser())


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    shared_flags.model_flag(script)
    script.flag("out", str, None, "The folder for the report.", required=True)
    shared_flags.data_flags(script)
    script.flag(
        "split", str, None, "train, validation, test or all. Default: test, or all of new, unsplit photos."
    )
    shared_flags.settings_flags(script, "test_photos", "batch_size", "cache")
    script.run(_evaluate, trains=True)
