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

from dcam.data.dataset import UNLABELLED
from dcam.data.folders import SPLIT_NAMES
from dcam.data.labels import BY_EVIDENCE, NO_VALUE, Cells, TableRules, read_labels, tidy
from dcam.data.listing import Entry, Listing
from dcam.data.table_columns import Header, are_marks, find_header, is_marked, settle_columns
from dcam.errors import DcamError
from dcam.io.files import read_text
from dcam.io.progress import log

Rows = dict[int, list[str]]
"""The cells of each line, by its number."""


def list_table(path: Path, rules: TableRules = BY_EVIDENCE) -> Listing:
    """Files are relative to the table's folder. A photo's labels may share a cell or take a row each."""
    text = io.StringIO(read_text(path))
    header = find_header(path, text, rules.columns or {})
    rows = dict(_rows(path, text, header))
    files, missing = _files(path, rows, header)
    rows = {line: rows[line] for line in files}
    columns = settle_columns(path, header, list(rows.values()))
    labels, classes = _labels(path, rows, header, columns.get("label", []), rules)

    def column(part: str) -> dict[int, str]:
        return {line: row[columns[part][0]] for line, row in rows.items()} if part in columns else {}

    splits, partners, groups = column("split"), column("degraded"), _groups(column("group"), rules)
    has_splits = any(splits.values())
    entries: dict[tuple[str, Path | None], Entry] = {}
    first_lines: dict[str, tuple[int, Entry]] = {}
    for line, file in files.items():
        where, split = f"{path}, line {line}", SPLIT_NAMES.get(splits.get(line, "").lower())
        if has_splits and not split:
            raise DcamError(f"{where}: the split is {splits[line]!r}; use train, val or test")
        if partners.get(line) == "":
            raise DcamError(f"{where}: names no degraded photo")
        partner = path.parent / _as_on_disk(path.parent, partners[line]) if partners else None
        entry = Entry(path.parent, file, labels.get(line, ()), split, partner, group=groups.get(line, ""))
        first_line, first = first_lines.setdefault(file, (line, entry))
        for part in ("split", "group"):
            if getattr(first, part) != getattr(entry, part):
                raise DcamError(f"{where}: {file} is also on line {first_line}, with another {part}")
        earlier = entries.get((file, partner), entry)
        entries[file, partner] = dataclasses.replace(
            entry, labels=tuple(sorted({*earlier.labels, *entry.labels}))
        )
    # The pairs of one clean photo are no more independent than those of one scene.
    uses = collections.Counter(file for file, _ in entries)
    found = [
        dataclasses.replace(e, group=e.name) if uses[e.name] > 1 and not e.group else e
        for e in entries.values()
    ]
    _check_groups(path, found)
    bare = [entry.name for entry in found if labels and not classes and not entry.labels]
    if bare and all(len(entry.labels) <= 1 for entry in found):
        raise DcamError(f"{path}, line {first_lines[bare[0]][0]}: {bare[0]} has no label")
    listing = Listing(path, found, missing, classes, None if labels else UNLABELLED)
    if not classes and all(re.fullmatch("[0-9]{1,9}", label) for label in listing.classes):
        listing.classes.sort(key=int)  # As a model trained on these numbers has them.
    return listing


def _rows(path: Path, lines: Iterator[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=header.separator != "\t")
    width, used = len(header.cells), [index for indices in header.columns.values() for index in indices]
    while True:
        where = f"{path}, line {(line := header.line + reader.line_num + 1)}"
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise DcamError(f"{where}: {error}") from None
        if not any(cells) or (cells[0].startswith("#") and len(cells) == 1) or cells[:width] == header.cells:
            continue
        cells += [""] * (width - len(cells))
        if any("\n" in cells[index] for index in used):
            raise DcamError(f"{where}: a cell holds a line break; is a quote left open?")
        if any(cells[width:]) and width - 1 not in header.columns.get("label", ()):
            raise DcamError(f"{where}: has more cells than the header; quote any with {header.separator!r}")
        if not cells[header.columns["file"][0]]:
            raise DcamError(f"{where}: names no file")
        yield line, cells


def _files(path: Path, rows: Rows, header: Header) -> tuple[dict[int, str], list[str]]:
    """The file of each line whose file exists, and a message for each other. A total adds no class."""
    files, missing, names = {}, [], dict[str, str]()
    for line, row in rows.items():
        name = _as_on_disk(path.parent, row[header.columns["file"][0]])
        if os.path.isfile(path.parent / name):  # A photo that is named by two paths is one photo.
            files[line] = names.setdefault(os.path.realpath(path.parent / name), name)
        else:
            missing.append(f"{path}, line {line}: no such file: {name}")
    if not files:
        example = missing[0].removeprefix(f"{path}, ") if missing else "it has no rows"
        raise DcamError(
            f"{path}: none of its files exists ({example}); they are relative to the table's folder"
        )
    return files, missing


def _as_on_disk(folder: Path, cell: str) -> str:
    """macOS writes an accent as a character of its own, so a table and its files can differ in that alone."""
    name = Path(os.path.normpath(cell.replace("\\", "/"))).as_posix()
    forms = () if name.isascii() else (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
    return next((form for form in forms if os.path.isfile(folder / form)), name)


def _labels(
    path: Path, rows: Rows, header: Header, indices: list[int], rules: TableRules
) -> tuple[dict[int, Cells], list[str]]:
    """Each line's labels and, if each class has a column, the classes in that order."""
    if not indices:
        return {}, []
    if len(indices) > 1 and are_marks(list(rows.values()), indices):
        classes = {index: tidy(header.cells[index]) for index in indices}
        marked = {line: tuple(classes[i] for i in indices if is_marked(row[i])) for line, row in rows.items()}
        return marked, list(dict.fromkeys(classes.values()))
    cells = {line: tuple(row[index] for index in indices) for line, row in rows.items()}
    unheaded = {line: tuple(filter(None, row[len(header.cells) :])) for line, row in rows.items()}
    if _are_further_labels(path, cells, unheaded, header.separator, rules):
        cells = {line: own + unheaded[line] for line, own in cells.items()}
    labels_of = read_labels(path, cells, header.separator, rules)
    return {line: labels_of[own] for line, own in cells.items()}, []


def _are_further_labels(
    path: Path, labels: dict[int, Cells], unheaded: dict[int, Cells], delimiter: str, rules: TableRules
) -> bool:
    """A cell after the label is a further label that lost its quotes, or else a note."""
    line = next((line for line, cells in unheaded.items() if cells), None)
    if line is None or rules.label_separator is not None:
        return rules.label_separator == delimiter
    extra, known = (
        {tidy(cell).casefold() for row in rows.values() for cell in row} for rows in (unheaded, labels)
    )
    are_labels = extra <= known  # Further labels are also the first label of some row. A note is not.
    taken = "a further label" if are_labels else "a note, and left out"
    flag = "none leaves it out" if are_labels else f"{delimiter!r} makes it a label"
    log.warning(
        "%s, line %d: %r is under no heading, and is read as %s; --label_separator=%s. Quote a name "
        "that holds %r",
        *(path, line, unheaded[line][0], taken, flag, delimiter),
    )
    return are_labels


def _groups(cells: dict[int, str], rules: TableRules) -> dict[int, str]:
    """Each line's group, in one spelling. A photo without one stands alone."""
    names = {cell: "" if cell in NO_VALUE else tidy(cell) for cell in set(cells.values())}
    if rules.label_case != "keep":
        spelling = {name.casefold(): name for name in sorted(names.values())}
        names = {cell: spelling[name.casefold()] for cell, name in names.items()}
    return {line: names[cell] for line, cell in cells.items()}


def _check_groups(path: Path, entries: list[Entry]) -> None:
    sides: dict[str, str | None] = {}
    for entry in entries:
        if entry.group and sides.setdefault(entry.group, entry.split) != entry.split:
            raise DcamError(
                f"{path}: group {entry.group!r} is in two splits, but must stay in one. If the groups are "
                "only coarser classes, give --columns=group=none"
            )
