"""Builds NTCIR-12 Lifelog, with its 21 activities.

    dcam prepare ntcir12 --source=DIR --out=DIR [--split=day]

SOURCE holds annotations.txt, categories.txt and the wearers' folders u1, u2 and u3.
"""

from collections.abc import Sequence

from dcam.commands.prepare import prepare_published
from dcam.commands.script import Script


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("split", str, "random", "random, or day, which keeps each wearer's day on one side.")
    script.flag("seed", int, 0, "The seed of the 80/20 split.", lower_bound=0)
    prepare_published(script, "ntcir12")


if __name__ == "__main__":
    main()
