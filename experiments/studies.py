"""Runs all five studies, and writes one index page.

    dcam studies [--data=DIR] [--backbone=NAME] [--preset=smoke|quick|paper] [--out=runs/studies]

--data is `scenes`, or a folder that holds any of imagenette, ntcir12, coco and transattr, as distributed or
prepared. A study whose dataset is not there does what it does without --data. Run it again to resume.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.script import Script
from dcam.errors import DcamError
from dcam.io.progress import log

from . import study1, study2, study3, study4, study5
from .study.script import USUAL_FLAGS, run_and_print, study_flags

STUDIES = [script.STUDY for script in (study1, study2, study3, study4, study5)]


def _run(out: Path, dry_run: bool, data: str | None = None, **options: Any) -> None:
    from dcam.io import cluster
    from dcam.report.html import data_url, write_page

    names = list(dict.fromkeys(study.data for study in STUDIES))
    sources = dict.fromkeys(names, data)
    if data not in (None, "scenes"):
        sources = {name: str(path) for name in names if (path := Path(str(data), name).expanduser()).is_dir()}
        if not sources:
            raise DcamError(f"{data}: holds none of the folders {', '.join(names)}")
    for study in STUDIES:
        log.info("\n%s", study.title)
        run_and_print(study, dry_run, out=out / study.name, data=sources.get(study.data), **options)
    if cluster.is_chief() and not dry_run:
        records = {s.name: json.loads((out / s.name / "run.json").read_bytes()) for s in STUDIES}
        curves = {name: data_url(out / name / "figures" / "curves.png") for name in records}
        write_page(
            out / "index.html", "index", Path(__file__).with_name("study"), studies=records, curves=curves
        )
        print(f"Index:  {out / 'index.html'}")


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv, USUAL_FLAGS)
    script.flag("data", str, "A folder of the datasets' folders, or scenes.")
    script.flag("out", Path, "The folder for the index and the five runs.", "runs/studies")
    study_flags(script, "each study's own", captions=True)
    script.run(_run, trains=True)


if __name__ == "__main__":
    main()
