"""Builds Transient Attributes: day frames, each with a night frame of its camera.

    dcam prepare transattr --source=DIR --out=DIR [--labels=snow,sunny,clouds,dawndusk]

SOURCE holds annotations/, imageAlignedLD/ and, for the official split by camera, training_test_splits/.
"""

from collections.abc import Sequence

from dcam.commands.prepare import prepare_published
from dcam.commands.script import Script


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("labels", list, "The attributes to predict. Default: snow,sunny,fog,dawndusk.")
    script.flag("seed", int, "The seed that pairs frames, and splits cameras if need be.", 0, lower_bound=0)
    prepare_published(script, "transattr")


if __name__ == "__main__":
    main()
