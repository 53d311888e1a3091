"""Which column of a table holds what. One that looks like a missing part is never dropped in silence."""

import csv
import dataclasses
import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from dcam.data.folders import SPLIT_NAMES
from dcam.data.images import is_photo
from dcam.errors import DcamError, check_choice, some
from dcam.io.progress import log

_HEADER_WITHIN = 50  # Lines.
# Headings, in lower case and without spaces or punctuation. Earlier ones are preferred.
_HEADINGS = {
    "file": ("file", "filepath", "path", "imagepath", "filename", "clean", "image", "photo"),
    "label": (r"labels?\d*", "class(es)?", "category"),
    "split": ("split", "set", "subset"),
    "degraded": ("degraded",),
    "group": ("group",),
}
_LIKE_A_SPLIT = "split|partition|fold$|^usage$|^(is)?(train|val|valid|test)(ing|ation)?$"
_LIKE_A_GROUP = (
    "(group|scene|clip|video|seq|sequence|series|session|track|camera|site|patient|subject|person|"
    "participant|lesion|study|case)(id|uid|name|number|no)?$"
)
_MARKS = dict.fromkeys(("1", "1.0", "true", "yes"), True)
_MARKS |= dict.fromkeys(("0", "0.0", "-1", "false", "no", ""), False)

Named = Mapping[str, str | Sequence[str]]
"""For a part, the headings of its columns, or `none`."""


@dataclasses.dataclass(frozen=True)
class Header:
    line: int
    separator: str
    cells: list[str]
    columns: dict[str, list[int]]
    """Where each part is. Only the labels may take several columns, and a part that is waived has none."""


def find_header(path: Path, text: io.StringIO, named: Named) -> Header:
    """Reads `text` up to the end of the header."""
    if not isinstance(named, Mapping):
        raise DcamError(
            f"columns must map parts to headings, as {{'label': 'species'}} does; received {named!r}"
        )
    for part in named:
        check_choice("part in columns:", part, _HEADINGS)
    candidates = []
    for number in range(1, _HEADER_WITHIN + 1):
        line = text.readline()
        for separator in ",;\t|":
            cells = [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=separator), [])]
            while cells and not cells[-1]:
                cells.pop()
            if (columns := _columns(cells, named)) and columns.get("file"):
                rank = (0, 0, 0) if columns.get("label") else (1, -len(columns), -len(cells))
                candidates.append((rank, text.tell(), Header(number, separator, cells, columns)))
    if not candidates:
        wanted = "the headings that --columns names" if named else "the column file"
        raise DcamError(
            f"{path}: has no header with {wanted} in its first {_HEADER_WITHIN} lines; "
            "--columns=file=HEADING names the column of files"
        )
    _, end, header = min(candidates, key=lambda candidate: candidate[:2])
    if twice := [part for part, indices in header.columns.items() if part != "label" and len(indices) > 1]:
        raise DcamError(f"{path}, line {header.line}: has two {twice[0]} columns")
    text.seek(end)
    return header


def _bare(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def _columns(cells: list[str], named: Named) -> dict[str, list[int]] | None:
    """None if the line lacks a heading that the user named."""
    headings, columns = list(map(_bare, cells)), {}
    for part, given in named.items():
        wanted = {_bare(str(each)) for each in (given if isinstance(given, list | tuple) else [given])} - {
            "none"
        }
        if not wanted <= set(headings):
            return None
        columns[part] = [index for index, heading in enumerate(headings) if heading in wanted]
    free = sorted(set(range(len(cells))).difference(*columns.values()))
    for part in (part for part in _HEADINGS if part not in named):
        matches = ([i for i in free if re.fullmatch(each, headings[i])] for each in _HEADINGS[part])
        if indices := next(filter(None, matches), None):
            columns[part] = indices
    return columns


def is_marked(cell: str) -> bool:
    return _MARKS[cell.casefold()]


def are_marks(rows: Sequence[Sequence[str]], indices: Sequence[int]) -> bool:
    """Whether the columns hold only 1 and 0, or the like, so that each can stand for a class."""
    return all(row[index].casefold() in _MARKS for row in rows for index in indices)


def settle_columns(path: Path, header: Header, rows: Sequence[Sequence[str]]) -> dict[str, list[int]]:
    """The columns that are used, given the rows whose files exist."""
    columns, doubts = dict(header.columns), dict[str, int]()
    values = {index: {row[index] for row in rows} - {""} for index, cell in enumerate(header.cells) if cell}
    unused = [i for i in values if values[i] and not any(i in indices for indices in columns.values())]
    repeating = {i for i in unused if 1 < len(values[i]) < sum(bool(row[i]) for row in rows)}

    def looks_like(part: str, index: int) -> bool:
        heading = _bare(header.cells[index])
        if part == "split":
            has_split_names = len(values[index]) > 1 and all(x.lower() in SPLIT_NAMES for x in values[index])
            return has_split_names or (index in repeating and bool(re.search(_LIKE_A_SPLIT, heading)))
        if part == "degraded":
            own, other = (path.parent / rows[0][i].replace("\\", "/") for i in (columns["file"][0], index))
            is_other_photo = os.path.isfile(other) and is_photo(other) and not other.samefile(own)
            return "degraded" in heading or (is_other_photo and not re.search("mask|seg|thumb", heading))
        return index in repeating and bool(re.search(_LIKE_A_GROUP, heading))

    for part in (part for part in ("split", "degraded", "group") if part not in columns):
        if found := [i for i in unused if i not in doubts.values() and looks_like(part, i)]:
            doubts[part] = found[0]
    if "label" not in columns:
        others = [index for index in unused if index not in doubts.values()]
        marks = [index for index in others if are_marks(rows, [index])]
        names = [index for index in others if index in repeating and index not in marks]
        if len(marks) > 1 and not names:
            columns["label"] = marks
        elif likely := names or marks or ([] if "degraded" in {*columns, *doubts} else others):
            doubts["label"] = likely[0]
    if doubts:
        flag = ",".join(f"{part}={header.cells[index]}" for part, index in doubts.items())
        likely_headings = some(repr(header.cells[index]) for index in doubts.values())
        raise DcamError(
            f"{path}: has no column {' or '.join(doubts)}, but {likely_headings} "
            f"may hold that; give --columns={flag}, or none in place of a heading to go without"
        )
    columns = {part: indices for part, indices in columns.items() if indices}
    used = [f"{part}: {some(header.cells[i] for i in indices)}" for part, indices in columns.items()]
    left = [header.cells[i] for i in values if not any(i in indices for indices in columns.values())]
    log.info("Columns   %s; not used: %s", "; ".join(used), some(left, 20) or "none")
    return columns
