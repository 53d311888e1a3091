"""Finds what is wrong with a camera's photos, how badly, and what that costs your model.

    dcam check --model=mine.keras --data=CLEAN --out=DIR PHOTO_VIDEO_OR_FOLDER...

It needs no pairs, no labels and no training: --data is any clean photos of the kind that the model is for.
Writes report.html, and camera.csv with each photo's level of each fault.
"""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.evaluate import plan_from
from dcam.commands.flags.data import strict_flag, table_flags, take_dataset
from dcam.commands.flags.model import MAPPING, any_model_flags
from dcam.commands.script import Script
from dcam.errors import DcamError
from dcam.io.storage import require_unused

_TEST_PHOTOS = 200


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("out", Path, "A new or empty folder for the report.", required=True)
    script.flag("data", str, "Clean photos: a folder, a CSV or a prepared dataset.", required=True)
    strict_flag(script)
    table_flags(script)
    any_model_flags(script, MAPPING)
    script.flag("test_photos", int, "Measure the cost on about this many clean photos.", _TEST_PHOTOS)

    def check(out: Path, **options: Any) -> None:
        from dcam.data.named_photos import photo_files
        from dcam.runs.check import run_check

        if not script.arguments:
            raise DcamError("name at least one of the camera's photos, or a folder of them")
        files = photo_files(script.arguments, with_videos=True)
        require_unused(out)
        strict, dataset = options["strict"], take_dataset(options)
        bias = None if dataset.is_degraded else "camera"
        plan = plan_from(dataset, {**options, "bias": bias, "cache": False}, None)
        findings = run_check(plan, files, out, strict)
        print(textwrap.fill(f"{findings.finding()} {findings.cost()}", 100))
        print(f"\nReport: {out / 'report.html'}")

    script.run(check, takes_arguments=True, trains=True, resumes=False)
