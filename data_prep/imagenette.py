"""Builds ImageNette, with its official split.

    dcam prepare imagenette --out=DIR [--source=imagenette2-320.tgz]

Without --source it downloads the official archive (342 MB). The photos are for non-commercial research.
"""

from collections.abc import Sequence
from pathlib import Path

from dcam.commands import shared_flags
from dcam.commands.prepare import print_dataset
from dcam.commands.script import Script


def _prepare(out: str, strict: bool, source: str | None = None) -> None:
    from dcam.data import imagenette

    print_dataset(
        imagenette.prepare(Path(out).expanduser(), Path(source).expanduser() if source else None, strict)
    )


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("source", str, None, "The archive, or the folder that it unpacks to.")
    shared_flags.builder_flags(script)
    script.run(_prepare)


if __name__ == "__main__":
    main()
