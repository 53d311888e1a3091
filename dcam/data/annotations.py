"""What the readers of published annotation files share."""

import codecs
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import ijson

from dcam.errors import DcamError
from dcam.io.files import read_text

MAX_BYTES = 512 * 2**20


def require_file(path: Path, dataset: str) -> Path:
    if not path.is_file():
        raise DcamError(f"{path}: no such file; docs/datasets.md shows how a {dataset} folder must look")
    if path.stat().st_size > MAX_BYTES:
        raise DcamError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB for annotations")
    return path


def lines(path: Path, dataset: str) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, stripped, after its place for a message."""
    for number, line in enumerate(read_text(require_file(path, dataset)).split("\n"), 1):
        if text := line.strip():
            yield f"{path}, line {number}", text


def json_items(path: Path, section: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Streams one list of a JSON file, numbered from 1. Parsed whole, it would take many times its size."""
    with path.open("rb") as file:
        file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
        try:
            for number, item in enumerate(ijson.items(file, f"{section}.item"), 1):
                yield number, item if isinstance(item, dict) else {}
        except (ijson.JSONError, UnicodeDecodeError) as error:
            cause = str(error).partition("\n")[0].partition("error: ")[2] or "cut short, or not UTF-8"
            raise DcamError(f"{path}: not valid JSON ({cause[:80]})") from error


def names(path: Path, dataset: str) -> list[str]:
    """A list of distinct names, one a line."""
    found: dict[str, None] = {}
    for where, line in lines(path, dataset):
        if (name := " ".join(line.split())) in found:
            raise DcamError(f"{where}: names {name!r} a second time")
        found[name] = None
    if not found:
        raise DcamError(f"{path}: is empty; it must have one name a line")
    return list(found)


def photo_name(text: str, where: str) -> str:
    name = PurePosixPath(text.strip().replace("\\", "/"))
    if name.is_absolute() or ".." in name.parts or "\0" in text:
        raise DcamError(f"{where}: {text!r} is not a path inside the dataset's folder")
    return str(name)
