"""Shortlists photos for the user studies from a finished Study 1, and renders their pictures.

    dcam survey stimuli --run=DIR --data=DIR --out=DIR

Look at OUT/shortlist.html: only you can judge whether a photo is recognisable, and whether its Unbiased-CAM
lies on the object. Overrule its picks with `dcam survey serve --choose`.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.script import Script


def _make(run: Path, out: Path, **options: Any) -> None:
    from .shortlist import write_stimuli

    write_stimuli(run, out, **options)
    print(f"Shortlist: {out / 'shortlist.html'}")


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("run", Path, "The folder of a finished Study 1.", required=True)
    script.flag("data", str, "The run's --data. Built-in data need not be named.")
    script.flag("out", Path, "A new or empty folder for the stimuli.", required=True)
    script.flag("per_class", int, "How many photos of a class to shortlist.", 4, lower_bound=1)
    script.flag(
        "test_photos", int, "About how many test photos to look through; 0 for all.", 300, lower_bound=0
    )
    script.flag(
        "deviation",
        float,
        "A Biased-CAM deviates clearly below this PCC.",
        0.5,
        lower_bound=-1,
        upper_bound=1,
    )
    script.run(_make, trains=True)


if __name__ == "__main__":
    main()
