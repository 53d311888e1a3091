"""Reading a CSV of files and labels."""

import csv
import dataclasses
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from dcam.data.folders import SPLIT_NAMES
from dcam.data.labels import BY_EVIDENCE, Cells, LabelRules, read_labels, tidy
from dcam.data.listing import Entry, Listing
from dcam.errors import DcamError
from dcam.progress import log

MAX_BYTES = 256 * 2**20
_HEADER_WITHIN = 50  # Lines.
# Headings, in lower case and without spaces or punctuation. Earlier ones are preferred.
_COLUMNS = {
    "file": ("file", "filepath", "path", "imagepath", "filename", "clean", "image", "photo"),
    "label": (r"labels?\d*", "class(es)?", "category"),
    "split": ("split", "set", "subset"),
    "degraded": ("degraded",),
}


@dataclasses.dataclass
class _Row:
    line: int
    file: str
    labels: Cells
    unheaded: Cells
    """The cells beyond the header's last."""
    split: str
    degraded: str | None


def list_table(path: Path, rules: LabelRules = BY_EVIDENCE) -> Listing:
    """Files are relative to the table's folder. A photo's labels may share a cell or take a row each."""
    text = io.StringIO(_text(path))
    above, delimiter, header, columns = _find_header(path, text)
    rows = list(_rows(path, text, above, delimiter, header, columns))
    names: dict[str, str] = {}
    for row in rows:
        name = _as_on_disk(path.parent, row.file)
        # A photo that is named by two paths must not count as two, or it could be trained and tested on.
        row.file = names.setdefault(os.path.realpath(path.parent / name), name)
        row.degraded = row.degraded and _as_on_disk(path.parent, row.degraded)
    # Rows that name no file are reported with the unreadable photos. A total or a footnote adds no class.
    present = {row.line for row in rows if os.path.isfile(path.parent / row.file)}
    if not present:
        example = f", such as {rows[0].file!r} on line {rows[0].line}" if rows else ""
        raise DcamError(f"{path}: none of its files exists{example}; they are relative to the table's folder")
    _place_unheaded_cells(path, [row for row in rows if row.line in present], delimiter, rules)
    labels_of = read_labels(path, {r.line: r.labels for r in rows if r.line in present}, delimiter, rules)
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


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise DcamError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB for a table")
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\x1a\0")
    except UnicodeDecodeError:
        raise DcamError(f"{path}: not UTF-8 text; save the table as 'CSV UTF-8'") from None


def _rows(
    path: Path,
    lines: Iterator[str],
    above: int,
    separator: str,
    header: list[str],
    columns: dict[str, list[int]],
) -> Iterator[_Row]:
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
        unheaded = tuple(cell for cell in cells[len(header) :] if cell)
        if unheaded and columns["label"][-1] != len(header) - 1:
            raise DcamError(
                f"{path}, line {line}: has more cells than the header; quote any with {separator!r}"
            )
        if not picked["file"][0]:
            raise DcamError(f"{path}, line {line}: names no file")
        degraded = _file_name(picked["degraded"][0]) if "degraded" in picked else None
        yield _Row(
            line,
            _file_name(picked["file"][0]),
            tuple(picked["label"]),
            unheaded,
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


def _place_unheaded_cells(path: Path, rows: list[_Row], delimiter: str, rules: LabelRules) -> None:
    """A cell after the label is a further label that lost its quotes, or else a note."""
    if not (longer := [row for row in rows if row.unheaded]):
        return
    known = {tidy(cell).casefold() for row in rows for cell in row.labels}
    extra = {tidy(cell).casefold() for row in longer for cell in row.unheaded}
    are_labels = rules.label_separator == delimiter
    if rules.label_separator is None:
        # Further labels are also the first label of some row. A note is not.
        are_labels = extra <= known
        taken = "a further label" if are_labels else "a note, and left out"
        flag = "none leaves it out" if are_labels else f"{delimiter!r} makes it a label"
        log.warning(
            "%s, line %d: %r is under no heading, and is read as %s; --label_separator=%s. Quote a name "
            "that holds %r",
            *(path, longer[0].line, longer[0].unheaded[0], taken, flag, delimiter),
        )
    for row in longer if are_labels else ():
        row.labels += row.unheaded
