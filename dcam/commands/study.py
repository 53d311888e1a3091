"""The command line of every study."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands import shared_flags
from dcam.commands.script import Script
from dcam.training.study import Study


def run_study(study: Study, doc: str | None, argv: Sequence[str] | None) -> None:
    script = Script(doc, argv)
    script.flag("data", str, None, f"A prepared dataset, class folders, or scenes. Default: {study.data}.")
    script.flag("out", str, None, f"The run's folder. Default: runs/{study.name}-DATA-BACKBONE-PRESET.")
    shared_flags.backbone_flags(script, "inception_v3")
    script.flag(
        "recipe", str, None, "paper (the default), or deep, which adds four variants that retrain all."
    )
    script.flag("variants", list, None, "Train only these, beside regular. Default: all of the recipe.")
    script.flag("seeds", int, 1, "How many times to repeat the study, each with the next seed.")
    shared_flags.strict_flag(script)
    script.flag(
        "preset",
        str,
        None,
        "smoke, quick or paper; it sets the flags below. Default: paper on a GPU, else quick.",
    )
    shared_flags.settings_flags(script)

    def work(out: str | None = None, **options: Any) -> None:
        from dcam.report.terminal import run_and_print

        plan = study.plan(**options)
        name = re.sub(
            r"[^\w.-]+", "_", f"{study.name}-{plan.dataset.name}-{plan.subject.backbone}-{plan.preset}"
        )
        run_and_print(plan, Path(out).expanduser() if out else Path("runs", name + "-deep" * bool(plan.deep)))

    script.run(work, trains=True)
