"""Builds COCO captions.

    dcam prepare coco --source=DIR --out=DIR [--year=2017]

SOURCE holds annotations/captions_{train,val}YEAR.json, trainYEAR/ and valYEAR/.
"""

from collections.abc import Sequence

from dcam.commands.prepare import prepare_published
from dcam.commands.script import Script


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("year", str, "2014 or 2017. Default: the one that is there; of both, 2014.")
    prepare_published(script, "coco")


if __name__ == "__main__":
    main()
