"""The entries that dcam made in the cache. The folder may be a user's own, and hold their files too."""

import contextlib
import fcntl
import os
import re
import shutil
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

from dcam.errors import DcamError

DEFAULT_GB = 20
# Downloads are few, public and slow to fetch again, so they stay.
_EVICTED = ("features", "photos", "datasets")

# For each kind, the names that dcam gives its entries, and those of the files in an entry that is a folder.
KINDS = {
    "features": (r"[0-9a-f]{32}", r"(\.partial-)?\d{5}\.(rows|lock)"),
    "photos": (r"[0-9a-f]{32}", r"[0-9a-f]{64}|\.partial-\w+"),
    "datasets": (
        r"(\.partial-|\.lock-|\.unpacked-)?([0-9a-f]{24}|imagenette|cifar10|scenes(-[a-z]+)?-\d+)(\.lock)?",
        r"(\.partial-)?manifest\.json|(train|validation|test)-\d{5}-of-\d{5}\.tfrecord",
    ),
    "downloads": (r"imagenette2-320\.tgz|cifar-10-binary\.tar\.gz", ""),
}


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dcam"
    return Path(os.environ.get("DCAM_CACHE_DIR") or default).expanduser()


def size_of(folder: Path) -> int:
    """The bytes of the finished files below it."""
    return sum(file.stat().st_size for file in folder.rglob("[!.]*") if file.is_file())


def is_own(kind: str, path: Path) -> bool:
    """dcam makes no links, and a folder is its own only if all that it holds is."""
    entry, file = KINDS[kind]
    if path.is_symlink() or not re.fullmatch(entry, path.name.removeprefix(".use-")):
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


class Entry:
    """A place in the cache that only its owner can read. It is not evicted while this object lives."""

    def __init__(self, kind: str, name: str) -> None:
        self.path = cache_root() / kind / name
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if self.path.parent.stat().st_mode & 0o077:
            own, others = entries(kind)
            # A folder that also holds the user's files keeps its mode.
            for path in filter(Path.is_dir, own if others else [self.path.parent]):
                path.chmod(0o700)
        while True:
            marker = _marker(self.path).open("ab")
            weakref.finalize(self, marker.close)
            fcntl.flock(marker, fcntl.LOCK_SH)
            if os.fstat(marker.fileno()).st_nlink:  # Otherwise it was evicted during the wait.
                break
        os.utime(marker.fileno())


def _marker(path: Path) -> Path:
    """An empty file whose time is that of the entry's last use. Each user holds a shared lock on it."""
    return path.with_name(f".use-{re.sub(r'^[.][a-z]+-|[.]lock$', '', path.name)}")


@contextlib.contextmanager
def _alone_with(path: Path) -> Iterator[None]:
    with _marker(path).open("ab") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
        _marker(path).unlink(missing_ok=True)


def remove(path: Path) -> bool:
    """Returns False, and leaves it, if it is in use."""
    try:
        with _alone_with(path), contextlib.suppress(FileNotFoundError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    except BlockingIOError:
        return False
    return True


def evict(kinds: Iterable[str], room: float) -> bool:
    """Removes the least recently used entries until the rest fit in `room` bytes. Returns whether they do."""
    sizes, times = {}, {}
    for path in (path for kind in kinds for path in entries(kind)[0] if path.is_dir()):
        with contextlib.suppress(FileNotFoundError):  # Another run may be evicting too.
            times[path] = (_marker(path) if _marker(path).exists() else path).stat().st_mtime_ns
            sizes[path] = size_of(path)
    total = sum(sizes.values())
    for path in sorted(sizes, key=times.__getitem__):
        if total > room and remove(path):
            total -= sizes[path]
    return total <= room


def make_room(needed: float = 0) -> None:
    """Keeps the cache to its bound, as far as the entries in use allow."""
    text = os.environ.get("DCAM_CACHE_GB") or str(DEFAULT_GB)
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text):
        raise DcamError(f"DCAM_CACHE_GB must be a number of gigabytes; it is {text!r}")
    evict(_EVICTED, float(text) * 1e9 - needed)
