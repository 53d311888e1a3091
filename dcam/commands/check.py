"""Finds what is wrong with a camera's photos, how badly, and what that costs your model.

    dcam check --model=mine.keras --data=CLEAN --out=DIR PHOTO_OR_FOLDER...

It needs no pairs, no labels and no training: --data is any clean photos of the kind that the model is for.
Writes report.html, and camera.csv with each photo's level of each fault.
"""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands import shared_flags
from dcam.commands.evaluate import model_flags, plan_from
from dcam.commands.script import Script
from dcam.errors import DcamError
from dcam.storage import require_unused

_TEST_PHOTOS = 200


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("out", str, None, "A new or empty folder for the report.", required=True)
    script.flag("data", str, None, "Clean photos: a folder, a CSV or a prepared dataset.", required=True)
    shared_flags.strict_flag(script)
    shared_flags.label_flags(script)
    model_flags(script)
    script.flag("test_photos", int, _TEST_PHOTOS, "Measure the cost on about this many clean photos.")

    def check(out: str, **options: Any) -> None:
        from dcam.runs.camera_survey import camera_files
        from dcam.runs.check import run_check

        if not script.arguments:
            raise DcamError("name at least one of the camera's photos, or a folder of them")
        files, folder = (
            camera_files([Path(each).expanduser() for each in script.arguments]),
            Path(out).expanduser(),
        )
        require_unused(folder)
        strict, dataset = options["strict"], shared_flags.take_dataset(options)
        bias = None if dataset.is_degraded else "camera"
        plan = plan_from(dataset, {**options, "bias": bias, "cache": False}, None)
        findings = run_check(plan, files, folder, strict)
        print(textwrap.fill(f"{findings.finding()} {findings.cost()}", 100))
        print(f"\nReport: {folder / 'report.html'}")

    script.run(check, takes_arguments=True, trains=True, resumes=False)
