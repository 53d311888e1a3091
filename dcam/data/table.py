"""Reading a CSV of files and labels."""

import csv
import dataclasses
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from dcam.data.dataset import UNLABELLED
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
    "group": ("group",),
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
    group: str | None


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
    cells = {row.line: row.labels for row in rows if row.line in present}
    labels_of = read_labels(path, cells, delimiter, rules) if "label" in columns else {}
    has_splits = any(row.split for row in rows if row.line in present)
    entries: dict[str, Entry] = {}
    lines: dict[str, int] = {}
    for row in rows:
        split = SPLIT_NAMES.get(row.split.lower())
        if row.line in present and has_splits and not split:
            raise DcamError(f"{path}, line {row.line}: the split is {row.split!r}; use train, val or test")
        if row.degraded == "" and row.line in present:
            raise DcamError(f"{path}, line {row.line}: names no degraded photo")
        if row.group == "" and row.line in present:
            raise DcamError(f"{path}, line {row.line}: names no group")
        partner = path.parent / row.degraded if row.degraded else None
        entry = Entry(
            path.parent, row.file, labels_of.get(row.labels, ()), split, partner, group=row.group or ""
        )
        earlier = entries.setdefault(row.file, entry)
        lines.setdefault(row.file, row.line)
        for name, field in (("split", "split"), ("degraded photo", "degraded"), ("group", "group")):
            if getattr(earlier, field) != getattr(entry, field):
                cause = f"is also on line {lines[row.file]}, with another {name}"
                raise DcamError(f"{path}, line {row.line}: {row.file} {cause}")
        entries[row.file] = dataclasses.replace(entry, labels=tuple(sorted({*earlier.labels, *entry.labels})))
    found = [entry for name, entry in entries.items() if lines[name] in present]
    _check_groups(path, found)
    bare = [entry for entry in found if "label" in columns and not entry.labels]
    if bare and all(len(entry.labels) <= 1 for entry in found):
        raise DcamError(f"{path}, line {lines[bare[0].name]}: {bare[0].name} has no label")
    missing = [
        f"{path}, line {row.line}: no such file: {row.file}" for row in rows if row.line not in present
    ]
    listing = Listing(path, found, missing, task=None if "label" in columns else UNLABELLED)
    if all(re.fullmatch("[0-9]{1,9}", label) for label in listing.classes):
        listing.classes.sort(key=int)  # As a model trained on these numbers has them.
    return listing


def _check_groups(path: Path, entries: list[Entry]) -> None:
    sides: dict[str, str | None] = {}
    for entry in entries:
        if entry.group and sides.setdefault(entry.group, entry.split) != entry.split:
            raise DcamError(f"{path}: group {entry.group!r} is in two splits; a group must stay in one")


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
        if unheaded and columns.get("label", [-1])[-1] != len(header) - 1:
            raise DcamError(
                f"{path}, line {line}: has more cells than the header; quote any with {separator!r}"
            )
        if not picked["file"][0]:
            raise DcamError(f"{path}, line {line}: names no file")
        degraded = _file_name(picked["degraded"][0]) if "degraded" in picked else None
        yield _Row(
            line,
            _file_name(picked["file"][0]),
            tuple(picked.get("label", ())),
            unheaded,
            picked.get("split", [""])[0],
            degraded,
            picked["group"][0] if "group" in picked else None,
        )


def _file_name(cell: str) -> str:
    return cell and Path(os.path.normpath(cell.replace("\\", "/"))).as_posix()


def _find_header(path: Path, text: io.StringIO) -> tuple[int, str, list[str], dict[str, list[int]]]:
    """Reads up to the header: its line number, separator, cells, and where each known column is."""
    candidates = []
    for number in range(1, _HEADER_WITHIN + 1):
        line = text.readline()
        for separator in ",;\t|":
            cells = [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=separator), [])]
            while cells and not cells[-1]:
                cells.pop()
            columns = _known_columns(cells)
            # A column that dcam does not know may be the labels under another name, so that is no plain list.
            if "file" in columns and (columns.keys() & {"label", "degraded"} or len(columns) == len(cells)):
                rank = (0, 0) if "label" in columns else (1, -len(columns))
                candidates.append((rank, text.tell(), (number, separator, cells, columns)))
    if not candidates:
        raise DcamError(
            f"{path}: has no header with the columns file and label, or file and degraded, in its first "
            f"{_HEADER_WITHIN} lines"
        )
    _, end, header = min(candidates, key=lambda candidate: candidate[:2])
    number, _, _, columns = header
    if "label" in columns and "degraded" not in columns:
        columns.pop("group", None)  # In a table of labels, it may as well be a coarser class.
    if twice := [name for name, indices in columns.items() if name != "label" and len(indices) > 1]:
        raise DcamError(f"{path}, line {number}: has two {twice[0]} columns")
    text.seek(end)
    return header


def _known_columns(cells: list[str]) -> dict[str, list[int]]:
    headings, columns = [re.sub(r"[\W_]+", "", cell.lower()) for cell in cells], {}
    for name, patterns in _COLUMNS.items():
        matches = ([i for i, text in enumerate(headings) if re.fullmatch(p, text)] for p in patterns)
        if indices := next(filter(None, matches), None):
            columns[name] = indices
    return columns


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
