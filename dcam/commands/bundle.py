"""Writes a privacy bundle: biased photos, labels, levels and Unbiased-CAMs, and nothing else.

    dcam bundle --data=DIR --out=DIR --levels=32,48 [--model=mine.keras | --backbone=NAME]

`dcam train --data=BUNDLE` works from that alone. Each photo gets a level between the weakest and strongest
of --levels. No level hides everything: look at the sheet of what the weakest gives away before you share a
bundle, and read docs/privacy.md.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.prepare import print_dataset
from dcam.commands.script import Script
from dcam.commands.train import USUAL_FLAGS, plan_from, training_flags
from dcam.errors import DcamError
from dcam.io.storage import require_unused


def _bundle(out: Path, sheet: Path | None = None, **options: Any) -> None:
    from dcam.runs.bundle import write_bundle

    if "levels" not in options:
        raise DcamError(
            "give --levels, such as 32,48: what is safe depends on the photos. Try `dcam preview`"
        )
    picture = sheet or Path(f"{out.resolve()}-exposed.png")
    require_unused(out)
    if picture.suffix.lower() != ".png" or picture.exists() or out.resolve() in picture.resolve().parents:
        raise DcamError(f"--sheet={picture}: must name a new .png file outside the bundle")
    print_dataset(write_bundle(plan_from({**options, "recipe": "paper"}), out, picture))
    print(f"Before you share it, see what its weakest level gives away: {picture}")


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv, f"{USUAL_FLAGS} sheet")
    script.flag("out", Path, "A new or empty folder for the bundle.", required=True)
    script.flag("sheet", Path, "A new picture of what the weakest level shows. Default: OUT-exposed.png.")
    training_flags(script, ["paper"])
    script.run(_bundle, trains=True, resumes=False)
