"""Finds where a model fails, and whether its heatmaps lie on the objects.

    dcam audit --model=DIR_OR_FILE --data=LABELLED [--boxes=PATH] --out=DIR

It trains nothing, and tests the photos as they are: the test split, or all of a folder that has none. A
debiased model is shown beside its original. Writes report.html, results.csv and photos.csv.
"""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.evaluate import plan_from
from dcam.commands.flags.data import boxes_flag, strict_flag, table_flags, take_dataset
from dcam.commands.flags.model import MAPPING, any_model_flags
from dcam.commands.flags.training import settings_flags
from dcam.commands.script import Script
from dcam.errors import DcamError
from dcam.io.storage import require_unused


def _audit(out: Path, **options: Any) -> None:
    from dcam.commands.printing import aligned
    from dcam.report.audit import figure_rows, opening_lines
    from dcam.report.audit_findings import verdict
    from dcam.runs.audit import run_audit

    require_unused(out)
    dataset = take_dataset(options, for_testing="split" not in options)
    if not dataset.classes or dataset.bundle:
        raise DcamError(
            f"{dataset.name}: an audit needs photos with class labels, in folders, a table or boxes"
        )
    # The bias is never applied, as level 0 is the photo itself.
    plan = plan_from(dataset, {**options, "bias": None if dataset.is_degraded else "blur"}, None)
    audit = run_audit(plan, out)
    lines = [*opening_lines(audit), verdict(audit), *plan.photo_notes]
    print(
        "", *(textwrap.fill(line, 100) for line in lines if line), "", aligned(figure_rows(audit)), sep="\n"
    )
    print(f"\nReport: {out / 'report.html'}")


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv, "model data boxes out split classes scaling")
    any_model_flags(script, MAPPING)
    script.flag("data", str, "Class folders, a CSV, or a VOC, YOLO or COCO folder.", required=True)
    boxes_flag(script)
    script.flag("out", Path, "A new or empty folder for the report.", required=True)
    script.flag("split", str, "train, validation, test or all. Default: test, or all if there is no split.")
    strict_flag(script)
    table_flags(script)
    settings_flags(script, ["batch_size"])
    script.run(_audit, trains=True, resumes=False)
