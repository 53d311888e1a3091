"""Builds a dataset from SOURCE/<class>/ or SOURCE/<split>/<class>/ folders.

    dcam prepare folder --source=DIR --out=DIR

Photos without a split are divided 80/20 within each class.
"""

from collections.abc import Sequence
from pathlib import Path

from dcam.commands import shared_flags
from dcam.commands.prepare import print_dataset
from dcam.commands.script import Script


def _prepare(source: str, out: str, strict: bool, seed: int) -> None:
    from dcam.data.folders import list_class_folders

    print_dataset(
        list_class_folders(Path(source).expanduser()).write(Path(out).expanduser(), seed=seed, strict=strict)
    )


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("source", str, None, "The folder of class folders.", required=True)
    shared_flags.builder_flags(script)
    script.flag("seed", int, 0, "The seed of the split, where the photos have none.", lower_bound=0)
    script.run(_prepare)


if __name__ == "__main__":
    main()
