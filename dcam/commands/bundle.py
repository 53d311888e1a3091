"""Writes a privacy bundle: biased photos, labels, levels and Unbiased-CAMs, and nothing else.

    dcam bundle --data=DIR --out=DIR [--model=mine.keras | --backbone=NAME] [--levels=16,24,32]

`dcam train --data=BUNDLE` works from that alone. Each photo gets a level between the weakest and strongest
of --levels. Blur does not make a photo anonymous: read docs/privacy.md before you share a bundle.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.prepare import print_dataset
from dcam.commands.script import Script
from dcam.commands.train import plan_from, training_flags
from dcam.storage import require_unused


def _bundle(out: str, **options: Any) -> None:
    from dcam.runs.bundle import write_bundle

    require_unused(Path(out).expanduser())
    print_dataset(write_bundle(plan_from({**options, "recipe": "paper"}), Path(out).expanduser()))


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("out", str, None, "A new or empty folder for the bundle.", required=True)
    training_flags(script)
    script.run(_bundle, trains=True, resumes=False)
