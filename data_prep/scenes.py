"""Draws the built-in scenes, with their masks.

    dcam prepare scenes --out=DIR

With the default flags these are the pictures that --data=scenes means.
"""

from collections.abc import Sequence
from pathlib import Path

from dcam.commands.prepare import print_dataset
from dcam.commands.script import Script


def _prepare(out: str, **options: int) -> None:
    from dcam.data import scenes

    print_dataset(scenes.prepare(Path(out).expanduser(), **options))


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("out", str, None, "A new or empty folder for the dataset.", required=True)
    script.flag("train_per_class", int, 80, "Training pictures of each of the five classes.", lower_bound=2)
    script.flag("test_per_class", int, 40, "Test pictures of each class.", lower_bound=1)
    script.flag("seed", int, 0, "The seed of the pictures.", lower_bound=0)
    script.run(_prepare)


if __name__ == "__main__":
    main()
