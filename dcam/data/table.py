"""Reading a CSV of files and labels."""

import collections
import csv
import dataclasses
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from dcam.data.folders import SPLIT_NAMES
from dcam.data.listing import Entry, Listing
from dcam.errors import DcamError

MAX_BYTES = 256 * 2**20
_HEADER_WITHIN = 50  # Lines.
# Headings, in lower case and without spaces or punctuation. Earlier ones are preferred.
_COLUMNS = {
    "file": ("file", "filepath", "path", "imagepath", "filename", "clean", "image", "photo"),
    "label": (r"labels?\d*", "class(es)?", "category"),
    "split": ("split", "set", "subset"),
    "degraded": ("degraded",),
}
_NO_VALUE = {"NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null", "-"}


@dataclasses.dataclass
class _Row:
    line: int
    file: str
    labels: str
    split: str
    degraded: str | None


def list_table(path: Path) -> Listing:
    """Files are relative to the table's folder. A photo's labels may share a cell or take a row each."""
    rows = list(_rows(path))
    for row in rows:
        row.file = _as_on_disk(path.parent, row.file)
        row.degraded = row.degraded and _as_on_disk(path.parent, row.degraded)
    # Rows that name no file are reported with the unreadable photos. A total or a footnote adds no class.
    present = {row.line for row in rows if os.path.isfile(path.parent / row.file)}
    if not present:
        example = f", such as {rows[0].file!r} on line {rows[0].line}" if rows else ""
        raise DcamError(f"{path}: none of its files exists{example}; they are relative to the table's folder")
    labels_of = _label_reader(path, [row for row in rows if row.line in present])
    has_splits = any(row.split for row in rows if row.line in present)
    entries: dict[str, Entry] = {}
    lines: dict[str, int] = {}
    for row in rows:
        split = SPLIT_NAMES.get(row.split.lower())
        if row.line in present and has_splits and not split:
            raise DcamError(f"{path}, line {row.line}: the split is {row.split!r}; use train, val or test")
        if row.degraded == "" and row.line in present:
            raise DcamError(f"{path}, line {row.line}: names no degraded photo")
        partner = path.parent / row.degraded if row.degraded else None
        entry = Entry(path.parent, row.file, labels_of.get(row.labels, ()), split, partner)
        earlier = entries.setdefault(row.file, entry)
        lines.setdefault(row.file, row.line)
        if (earlier.split, earlier.degraded) != (split, partner):
            raise DcamError(
                f"{path}, line {row.line}: {row.file} is also on line {lines[row.file]}, with another "
                + ("split" if earlier.split != split else "degraded photo")
            )
        entries[row.file] = dataclasses.replace(entry, labels=tuple(sorted({*earlier.labels, *entry.labels})))
    found = [entry for name, entry in entries.items() if lines[name] in present]
    if all(len(entry.labels) <= 1 for entry in found) and (bare := [e for e in found if not e.labels]):
        raise DcamError(f"{path}, line {lines[bare[0].name]}: {bare[0].name} has no label")
    missing = [
        f"{path}, line {row.line}: no such file: {row.file}" for row in rows if row.line not in present
    ]
    listing = Listing(path, found, missing)
    if all(re.fullmatch("[0-9]{1,9}", label) for label in listing.classes):
        listing.classes.sort(key=int)  # As a model trained on these numbers has them.
    return listing


def _as_on_disk(folder: Path, name: str) -> str:
    """macOS writes an accent as a character of its own, so a table and its files can differ in that alone."""
    forms = () if name.isascii() else (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
    return next((form for form in forms if os.path.isfile(folder / form)), name)


def _rows(path: Path) -> Iterator[_Row]:
    if path.stat().st_size > MAX_BYTES:
        raise DcamError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB for a table")
    try:
        lines = io.StringIO(path.read_text(encoding="utf-8-sig").rstrip("\x1a\0"))
    except UnicodeDecodeError:
        raise DcamError(f"{path}: not UTF-8 text; save the table as 'CSV UTF-8'") from None
    above, separator, header, columns = _find_header(path, lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t")
    while True:
        line = above + reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise DcamError(f"{path}, line {line}: {error}") from None
        if not any(cells) or (cells[0].startswith("#") and len(cells) == 1) or cells[: len(header)] == header:
            continue
        cells += [""] * (len(header) - len(cells))
        picked = {name: [cells[index] for index in indices] for name, indices in columns.items()}
        if any("\n" in cell or "\0" in cell for some in picked.values() for cell in some):
            raise DcamError(f"{path}, line {line}: a cell holds a line break or a NUL; is a quote left open?")
        if extra := [cell for cell in cells[len(header) :] if cell]:
            if columns["label"][-1] != len(header) - 1:
                raise DcamError(
                    f"{path}, line {line}: has more cells than the header; quote any with {separator!r}"
                )
            picked["label"][-1] = separator.join([picked["label"][-1], *extra])
        if not picked["file"][0]:
            raise DcamError(f"{path}, line {line}: names no file")
        degraded = _file_name(picked["degraded"][0]) if "degraded" in picked else None
        yield _Row(
            line,
            _file_name(picked["file"][0]),
            ";".join(picked["label"]),
            picked.get("split", [""])[0],
            degraded,
        )


def _file_name(cell: str) -> str:
    return cell and Path(os.path.normpath(cell.replace("\\", "/"))).as_posix()


def _find_header(path: Path, lines: Iterator[str]) -> tuple[int, str, list[str], dict[str, list[int]]]:
    """Reads up to the header: its line number, separator, cells, and where each known column is."""
    for number, line in zip(range(1, _HEADER_WITHIN + 1), lines, strict=False):
        for separator in ",;\t|":
            cells = [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=separator), [])]
            headings = [re.sub(r"[\W_]+", "", cell.lower()) for cell in cells]
            columns = {}
            for name, patterns in _COLUMNS.items():
                matches = ([i for i, text in enumerate(headings) if re.fullmatch(p, text)] for p in patterns)
                if indices := next(filter(None, matches), None):
                    columns[name] = indices
            if "file" in columns and "label" in columns:
                if twice := [
                    name for name, indices in columns.items() if name != "label" and len(indices) > 1
                ]:
                    raise DcamError(f"{path}, line {number}: has two {twice[0]} columns")
                while not cells[-1]:
                    cells.pop()
                return number, separator, cells, columns
    raise DcamError(
        f"{path}: has no header with the columns file and label in its first {_HEADER_WITHIN} lines"
    )


def _label_reader(path: Path, rows: list[_Row]) -> dict[str, tuple[str, ...]]:
    """The labels that each distinct cell means, judged against the whole column."""
    cells = collections.Counter(row.labels for row in rows)
    pieces = {cell: [_tidy(piece) for piece in re.split("[;|\t]", cell.strip("[]"))] for cell in cells}
    # A comma separates labels, unless its sides never occur apart, as in "tench, Tinca tinca".
    homes = collections.defaultdict(set)
    for piece in {piece for some in pieces.values() for piece in some}:
        for part in piece.split(","):
            homes[_tidy(part).casefold()].add(re.sub(r"\W", "", piece.casefold()))
    if any(len(places) > 1 for part, places in homes.items() if part):
        pieces = {
            cell: [_tidy(p) for piece in some for p in piece.split(",")] for cell, some in pieces.items()
        }
    pieces = {cell: [p for p in some if p and p not in _NO_VALUE] for cell, some in pieces.items()}
    # Spellings that differ in case are one class, under the commonest.
    counts: collections.Counter[str] = collections.Counter()
    for cell, some in pieces.items():
        counts.update(dict.fromkeys(some, cells[cell]))
    spelling = {label.casefold(): label for label in sorted(counts, key=lambda label: (counts[label], label))}
    for row in rows:
        for label in pieces[row.labels]:
            if len(words := label.casefold().split()) > 1 and all(word in spelling for word in words):
                raise DcamError(
                    f"{path}, line {row.line}: {label!r} could be one label or several; "
                    "separate labels with ';', or join the words with '_'"
                )
    return {cell: tuple(spelling[label.casefold()] for label in some) for cell, some in pieces.items()}


def _tidy(label: str) -> str:
    label = " ".join(unicodedata.normalize("NFC", label).split())
    label = re.sub(r"""^(['"])([^'"]*)\1$""", r"\2", label)  # From a list, as pandas writes one.
    return re.sub(r"^([0-9]+)\.0+$", r"\1", label)  # A column of whole numbers that was saved as floats.
