"""Builds ImageNette, with its official split.

    dcam prepare imagenette --out=DIR [--source=imagenette2-320.tgz] [--train_per_class=N --test_per_class=N]

Without --source it downloads the official archive (342 MB). The photos are for non-commercial research.
"""

from collections.abc import Sequence
from pathlib import Path

from dcam.commands import shared_flags
from dcam.commands.prepare import print_dataset
from dcam.commands.script import Script


def _prepare(out: str, strict: bool, source: str | None = None, **limits: int) -> None:
    from dcam.data import imagenette

    archive = Path(source).expanduser() if source else None
    print_dataset(imagenette.prepare(Path(out).expanduser(), archive, strict, **limits))


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("source", str, None, "The archive, or the folder that it unpacks to.")
    for split in ("train", "test"):
        text = f"Keep only this many {split} photos of each class, the first by name."
        script.flag(f"{split}_per_class", int, None, text, lower_bound=1)
    shared_flags.builder_flags(script)
    script.run(_prepare)


if __name__ == "__main__":
    main()
