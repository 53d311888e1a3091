"""Builds a dataset from class folders, from unlabelled photos, or from a table.

    dcam prepare folder --source=DIR --out=DIR
    dcam prepare csv --source=photos.csv --out=DIR

A folder holds CLASS/ or SPLIT/CLASS/. A table has the column file, relative to its own folder, and perhaps
label, split, degraded and group. Photos without a split are divided 80/20 within each class.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.flags.data import boxes_flag, builder_flags, degraded_flag, table_flags, take_table_rules
from dcam.commands.prepare import print_dataset
from dcam.commands.script import Script


def _prepare(
    source: Path, out: Path, strict: bool, seed: int, degraded: str | None = None, **options: Any
) -> None:
    from dcam.data.sources import list_photos

    listing = list_photos(source, degraded, take_table_rules(options), options.get("boxes"))
    print_dataset(listing.write(out, seed=seed, strict=strict))


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("source", Path, "The folder, or the CSV file.", required=True)
    builder_flags(script)
    degraded_flag(script)
    boxes_flag(script)
    table_flags(script)
    script.flag("seed", int, "The seed of the split, where the photos have none.", 0, lower_bound=0)
    script.run(_prepare)


if __name__ == "__main__":
    main()
