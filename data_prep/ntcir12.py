"""Builds NTCIR-12 Lifelog, with its 21 activities.

    dcam prepare ntcir12 --source=DIR --out=DIR [--split=random]

SOURCE holds annotations.txt, categories.txt and the wearers' folders u1, u2 and u3.
"""

from collections.abc import Sequence

from dcam.commands.prepare import prepare_published
from dcam.commands.script import Script


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag(
        "split", str, "day keeps each wearer's day on one side; random is the paper's, and flatters.", "day"
    )
    script.flag("seed", int, "The seed of the 80/20 split.", 0, lower_bound=0)
    prepare_published(script, "ntcir12")


if __name__ == "__main__":
    main()
