"""Shows what the cache holds, and clears it.

    dcam cache [--clear=features|datasets|downloads|all]

All of it can be made or fetched again. A run that is going rebuilds the features that it loses, but it
needs its dataset. The Keras and Hugging Face weights lie in those libraries' own caches, and stay, as does
any file in the cache's folder that dcam did not make.
"""

import shutil
from collections.abc import Sequence

from dcam.cache_folder import KINDS, entries
from dcam.commands.script import Script
from dcam.errors import check_choice, some
from dcam.storage import cache_root, size_of


def _show(clear: str | None = None) -> None:
    check_choice("--clear", clear or "all", [*KINDS, "all"])
    print(cache_root())
    for kind in KINDS:
        own, others = entries(kind)
        count = sum(path.suffix != ".lock" and not path.name.startswith(".") for path in own)
        size = sum(size_of(path) if path.is_dir() else path.stat().st_size for path in own)
        line = f"  {kind:10}{count:6,} entries {size / 1e9:9.2f} GB"
        if clear in (kind, "all"):
            for path in own:
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            line += "  cleared"
        if others:
            line += f"  (not dcam's, so left alone: {some((path.name for path in others), 3)})"
        print(line)


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("clear", str, None, "What to delete: features, datasets, downloads or all.")
    script.run(_show, tensorflow=False)
