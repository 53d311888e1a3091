"""Writing so that a kill or a full disk leaves nothing half-written."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from dcam.errors import DcamError


@contextlib.contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a hidden path to write a file or folder at, which becomes `target` on success.

    The path is always the same, so that a rerun clears what a killed process left. Callers that may race
    for one target hold a lock.
    """
    target = target.resolve()
    draft = _beside(target, "partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove(draft)
        yield draft
        _flush(draft)
        os.replace(draft, target)
    except OSError as error:
        error.filename = error.filename or str(target)
        raise
    finally:
        with contextlib.suppress(OSError):
            _remove(draft)


def is_draft(path: Path) -> bool:
    """Whether it is a hidden path from `staged` or `new_folder`, which a user should not be sent to."""
    return path.name.startswith(".partial-")


def _beside(target: Path, purpose: str) -> Path:
    name = os.fsdecode(os.fsencode(target.name)[:230])  # File systems allow 255 bytes.
    return target.with_name(f".{purpose}-{name}")


def scratch_for(folder: Path, purpose: str) -> Path:
    """A hidden path on the folder's own disk: inside it if it exists, since it may be a mount point."""
    folder = folder.resolve()
    return folder / f".{purpose}-dcam" if folder.is_dir() else _beside(folder, purpose)


def _flush(draft: Path) -> None:
    for file in [draft, *draft.rglob("*")]:
        if file.is_file():
            with file.open("rb+") as handle:
                os.fsync(handle)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def is_unused(folder: Path) -> bool:
    """Absent, or with nothing in it but hidden files and the lost+found of a new disk."""
    if not folder.is_dir():
        return not folder.exists()
    return all(path.name.startswith(".") or path.name == "lost+found" for path in folder.iterdir())


def require_unused(folder: Path) -> None:
    if not is_unused(folder):
        raise DcamError(f"{folder}: already exists and is not an empty folder; choose another --out")


@contextlib.contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """`staged`, for a folder that the user names. It must be unused, with no other command writing it."""
    lock = scratch_for(target, "lock")
    with hold(lock, target):
        try:
            require_unused(target)
            with (_filled if target.is_dir() else staged)(target) as draft:
                draft.mkdir()
                yield draft
        finally:
            lock.unlink(missing_ok=True)


@contextlib.contextmanager
def _filled(folder: Path) -> Iterator[Path]:
    """`staged` for a folder that exists, which keeps its mode and owner. The finished files move into it."""
    draft, moved = scratch_for(folder, "partial"), []
    try:
        _remove(draft)
        yield draft
        _flush(draft)
        # Readers begin with the JSON record, so it arrives last.
        for path in sorted(draft.iterdir(), key=lambda path: path.suffix == ".json"):
            moved.append(path.rename(folder / path.name))
    except BaseException as error:
        for path in moved:
            _remove(path)
        if isinstance(error, OSError):
            error.filename = error.filename or str(folder)
        raise
    finally:
        with contextlib.suppress(OSError):
            _remove(draft)


def hold(lock: Path, folder: Path) -> contextlib.AbstractContextManager[Any]:
    """Takes a lock at once or not at all. The system frees it if the process is killed."""
    try:
        return filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout:
        raise DcamError(f"{folder}: busy; another run is using it. Wait, or choose another --out") from None
