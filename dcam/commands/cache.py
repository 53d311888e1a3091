"""Shows what the cache holds, and clears it.

    dcam cache [--clear=features|photos|datasets|downloads|all]

All of it can be made or fetched again. What a run is using stays.
The Keras and Hugging Face weights lie in those libraries' own caches, and stay, as does
any file in the cache's folder that dcam did not make.
"""

from collections.abc import Sequence

from dcam.commands.script import Script
from dcam.errors import check_choice, some
from dcam.io.cache_folder import KINDS, cache_root, entries, remove, size_of


def _show(clear: str | None = None) -> None:
    check_choice("--clear", clear or "all", [*KINDS, "all"])
    print(cache_root())
    for kind in KINDS:
        own, others = entries(kind)
        count = sum(path.suffix != ".lock" and not path.name.startswith(".") for path in own)
        size = sum(size_of(path) if path.is_dir() else path.stat().st_size for path in own)
        line = f"  {kind:10}{count:6,} entries {size / 1e9:9.2f} GB"
        if clear in (kind, "all"):
            busy = [path for path in own if not remove(path) and path.is_dir()]
            line += f"  cleared, but for {len(busy)} in use" if busy else "  cleared"
        if others:
            line += f"  (not dcam's, so left alone: {some((path.name for path in others), 3)})"
        print(line)


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("clear", str, "What to delete: features, photos, datasets, downloads or all.")
    script.run(_show, tensorflow=False)
