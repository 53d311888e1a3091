"""The entries that dcam made in the cache. The folder may be a user's own, and hold their files too."""

import re
from pathlib import Path

from dcam.storage import cache_root

# For each kind, the names that dcam gives its entries, and those of the files in an entry that is a folder.
KINDS = {
    "features": (r"[0-9a-f]{32}", r"(\.partial-)?\d{5}\.(rows|lock)"),
    "datasets": (
        r"(\.partial-|\.lock-|\.unpacked-)?([0-9a-f]{24}|imagenette|cifar10|scenes(-[a-z]+)?-\d+)(\.lock)?",
        r"(\.partial-)?manifest\.json|(train|validation|test)-\d{5}-of-\d{5}\.tfrecord",
    ),
    "downloads": (r"imagenette2-320\.tgz|cifar-10-binary\.tar\.gz", ""),
}


def is_own(kind: str, path: Path) -> bool:
    """dcam makes no links, and a folder is its own only if all that it holds is."""
    entry, file = KINDS[kind]
    if path.is_symlink() or not re.fullmatch(entry, path.name):
        return False
    if path.name.startswith(".unpacked-"):  # A killed run left an archive's files here.
        return True
    if not path.is_dir():
        return kind == "downloads" or path.stat().st_size == 0  # Locks are empty.
    return kind != "downloads" and all(
        each.is_file() and not each.is_symlink() and re.fullmatch(file, each.name) for each in path.iterdir()
    )


def entries(kind: str) -> tuple[list[Path], list[Path]]:
    """dcam's own entries of that kind, and whatever else lies beside them."""
    found = {path: is_own(kind, path) for path in sorted((cache_root() / kind).glob("*"))}
    return [path for path in found if found[path]], [path for path in found if not found[path]]
