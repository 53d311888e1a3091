"""Builds a dataset from a CSV with the column file, and perhaps label, split, degraded and group.

    dcam prepare csv --source=photos.csv --out=DIR

Files are relative to the table's folder. Several labels are separated by ';'.
"""

from collections.abc import Sequence

from dcam.commands.prepare import prepare_listed


def main(argv: Sequence[str] | None = None) -> None:
    prepare_listed(__doc__, argv, "The CSV file.")


if __name__ == "__main__":
    main()
