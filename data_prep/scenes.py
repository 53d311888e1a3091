"""Draws the built-in scenes.

    dcam prepare scenes --out=DIR [--kind=scenes-captions]

With the default flags these are the pictures that --data=KIND means.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.prepare import print_dataset
from dcam.commands.script import Script


def _prepare(out: Path, **options: Any) -> None:
    from dcam.data import scenes

    print_dataset(scenes.prepare(out, **options))


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("out", Path, "A new or empty folder for the dataset.", required=True)
    script.flag("train_per_class", int, "A fifth of the training pictures. Default: 80.", lower_bound=2)
    script.flag("test_per_class", int, "A fifth of the test pictures. Default: 40.", lower_bound=1)
    script.flag(
        "kind", str, "Or scenes-imbalanced, scenes-captions, scenes-attributes or scenes-small.", "scenes"
    )
    script.flag("seed", int, "The seed of the pictures.", 0, lower_bound=0)
    script.run(_prepare)


if __name__ == "__main__":
    main()
