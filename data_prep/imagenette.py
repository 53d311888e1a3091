"""Builds ImageNette, with its official split.

    dcam prepare imagenette --out=DIR [--source=imagenette2-320.tgz] [--train_per_class=N --test_per_class=N]

Without --source it downloads the official archive (342 MB). The photos are for non-commercial research.
"""

from collections.abc import Sequence
from pathlib import Path

from dcam.commands.flags.data import builder_flags
from dcam.commands.prepare import print_dataset
from dcam.commands.script import Script


def _prepare(out: Path, strict: bool, source: Path | None = None, **limits: int) -> None:
    from dcam.data import imagenette

    print_dataset(imagenette.prepare(out, source, strict, **limits))


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("source", Path, "The archive, or the folder that it unpacks to.")
    for split in ("train", "test"):
        text = f"Keep only this many {split} photos of each class, the first by name."
        script.flag(f"{split}_per_class", int, text, lower_bound=1)
    builder_flags(script)
    script.run(_prepare)


if __name__ == "__main__":
    main()
