"""Reading and writing text, JSON and arrays."""

import contextlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypedDict

import msgspec
import numpy as np

from dcam.errors import DcamError, brief
from dcam.io.storage import staged

MAX_TEXT_BYTES = 256 * 2**20


class _Versioned(TypedDict):
    version: int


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


def read_versioned(path: Path, kind: str, newest: int, shape: type) -> dict[str, Any]:
    """Reads a JSON file that starts `{"format": kind, "version": n}` and fits the TypedDict `shape`."""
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
    try:
        msgspec.convert(content, _Versioned)
        msgspec.convert(content, shape)
    except msgspec.ValidationError as error:
        raise DcamError(f"{path}: damaged; {brief(error)}") from error
    return content
