"""Builds a dataset from SOURCE/<class>/ or SOURCE/<split>/<class>/ folders, or from unlabelled photos.

    dcam prepare folder --source=DIR --out=DIR

Photos without a split are divided 80/20 within each class.
"""

from collections.abc import Sequence

from dcam.commands.prepare import prepare_listed


def main(argv: Sequence[str] | None = None) -> None:
    prepare_listed(__doc__, argv, "The folder of class folders.")


if __name__ == "__main__":
    main()
