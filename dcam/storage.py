"""Writing so that a kill or a full disk leaves nothing half-written, and reading versioned files."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from dcam.errors import DcamError, brief


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dcam"
    return Path(os.environ.get("DCAM_CACHE_DIR") or default)


def size_of(folder: Path) -> int:
    """The bytes of the finished files below it."""
    return sum(file.stat().st_size for file in folder.rglob("[!.]*") if file.is_file())


@contextlib.contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a hidden path to write a file or folder at, which becomes `target` on success.

    The path is always the same, so that a rerun clears what a killed process left. Callers that may race
    for one target hold a lock.
    """
    target = target.resolve()
    draft = target.with_name(f".partial-{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove(draft)
        yield draft
        for file in [draft, *draft.rglob("*")]:
            if file.is_file():
                with file.open("rb+") as handle:
                    os.fsync(handle)
        os.replace(draft, target)
    except OSError as error:
        error.filename = error.filename or str(target)
        raise
    finally:
        with contextlib.suppress(OSError):
            _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def require_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise DcamError(f"{folder}: already exists and is not an empty folder; choose another --out")


@contextlib.contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """`staged`, for a folder that the user names. It must be unused, with no other command writing it."""
    lock = target.resolve().with_name(f".lock-{target.resolve().name}")
    with hold(lock, target):
        try:
            require_unused(target)
            with staged(target) as draft:
                draft.mkdir()
                yield draft
        finally:
            lock.unlink(missing_ok=True)


def hold(lock: Path, folder: Path) -> contextlib.AbstractContextManager[Any]:
    """Takes a lock at once or not at all. The system frees it if the process is killed."""
    try:
        return filelock.FileLock(lock).acquire(blocking=False)
    except filelock.Timeout:
        raise DcamError(f"{folder}: busy; another run is using it. Wait, or choose another --out") from None


def write_text(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with staged(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except Exception as error:  # A damaged archive fails in zipfile, zlib or NumPy, each in its own way.
        raise DcamError(f"{path}: missing or damaged ({brief(error)})") from error


def read_versioned(path: Path, kind: str, newest: int, keys: tuple[str, ...]) -> dict[str, Any]:
    """Reads a JSON file that starts `{"format": kind, "version": n}` and holds `keys`."""
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise DcamError(f"{path}: not valid JSON ({brief(error)})") from error
    if not isinstance(content, dict) or content.get("format") != kind:
        raise DcamError(f"{path}: not a {kind} file")
    version = content.get("version")
    if isinstance(version, int) and version > newest:
        raise DcamError(
            f"{path}: written by a newer dcam (format version {version}; this one reads up to {newest}); "
            "upgrade dcam"
        )
    missing = [key for key in keys if key not in content] + ["version"] * (not isinstance(version, int))
    if missing:
        raise DcamError(f"{path}: damaged; it lacks {', '.join(missing)}")
    return content


def digest(*parts: Any) -> str:
    """A SHA-256 of arrays and JSON values."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(part.tobytes())
        else:
            total.update(json.dumps([part], sort_keys=True).encode())
    return total.hexdigest()
