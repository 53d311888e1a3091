"""Shows what the cache holds, and clears it.

    dcam cache [--clear=features|datasets|downloads|all]

All of it can be made or fetched again. A run that is going rebuilds the features that it loses, but it
needs its dataset. The Keras and Hugging Face weights lie in those libraries' own caches, and stay.
"""

import os
import shutil
from collections.abc import Sequence

from dcam.commands.script import Script
from dcam.errors import check_choice
from dcam.storage import cache_root, size_of

_KINDS = ("features", "datasets", "downloads")


def _show(clear: str | None = None) -> None:
    check_choice("--clear", clear or "all", [*_KINDS, "all"])
    print(cache_root())
    for kind in _KINDS:
        folder = cache_root() / kind
        count = sum(path.suffix != ".lock" for path in folder.glob("[!.]*"))
        line = f"  {kind:10}{count:6,} entries {size_of(folder) / 1e9:9.2f} GB"
        if clear in (kind, "all") and folder.exists():
            for path in folder.iterdir():  # The folder itself may be a link to another disk.
                (shutil.rmtree if path.is_dir() else os.unlink)(path)
            line += "  cleared"
        print(line)


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("clear", str, None, "What to delete: features, datasets, downloads or all.")
    script.run(_show, tensorflow=False)
