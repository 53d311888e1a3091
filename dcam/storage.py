"""Writing so that a kill or a full disk leaves nothing half-written, and reading versioned files."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from dcam.errors import DcamError, brief
from dcam.schema import flaw

MAX_TEXT_BYTES = 256 * 2**20


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dcam"
    return Path(os.environ.get("DCAM_CACHE_DIR") or default).expanduser()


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


def read_text(path: Path) -> str:
    """A text file of the user's, which must be UTF-8."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise DcamError(f"{path}: larger than the limit of {MAX_TEXT_BYTES >> 20} MB for text")
    with contextlib.suppress(UnicodeDecodeError):
        # UTF-16 without a byte-order mark decodes too, with a NUL after each letter.
        if "\0" not in (text := path.read_text(encoding="utf-8-sig").rstrip("\x1a\0")):
            return text
    raise DcamError(f"{path}: not UTF-8 text; save it as UTF-8")


def write_text(path: Path, text: str) -> None:
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def numbered(arrays: Iterable[Any]) -> dict[str, Any]:
    """A list of arrays under names, as `write_arrays` needs. They are read back in the same order."""
    return {str(number): array for number, array in enumerate(arrays)}


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with staged(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except Exception as error:  # A damaged archive fails in zipfile, zlib or NumPy, each in its own way.
        raise DcamError(f"{path}: missing or damaged ({brief(error)})") from error


def read_versioned(path: Path, kind: str, newest: int, shape: Mapping[str, Any]) -> dict[str, Any]:
    """Reads a JSON file that starts `{"format": kind, "version": n}` and has that `schema.flaw` shape."""
    text = read_text(path)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DcamError(f"{path}: not valid JSON ({brief(error)})") from error
    if not isinstance(content, dict) or content.get("format") != kind:
        raise DcamError(f"{path}: not a {kind} file")
    version = content.get("version")
    if isinstance(version, int) and version > newest:
        raise DcamError(
            f"{path}: written by a newer dcam (format version {version}; this one reads up to {newest}); "
            "upgrade dcam"
        )
    if found := flaw(content, {"version": int, **shape}):
        raise DcamError(f"{path}: damaged; {found}")
    return content


def digest(*parts: Any) -> str:
    """A SHA-256 of arrays and JSON values."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray | np.generic):
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(part.tobytes())
        else:
            total.update(json.dumps([part], sort_keys=True).encode())
    return total.hexdigest()
