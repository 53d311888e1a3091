"""What the label cells of a table mean. Where they can be read two ways, a warning says which was taken."""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from dcam.errors import DcamError, check_choice
from dcam.io.files import read_text
from dcam.io.progress import log

NO_VALUE = {"NA", "N/A", "#N/A", "n/a", "NaN", "nan", "NULL", "null", "-"}
Cells = tuple[str, ...]
"""One row's label cells."""


@dataclasses.dataclass(frozen=True)
class TableRules:
    """The flags that settle how a table is read. None leaves it to the evidence in the table."""

    label_separator: str | None = None
    label_case: str | None = None
    columns: Mapping[str, str | Sequence[str]] | None = None
    """For a part, such as `label`, the headings of its columns, or `none`."""

    def __post_init__(self) -> None:
        check_choice("label_case", self.label_case or "keep", ("keep", "ignore"))
        separator = self.label_separator
        is_character = isinstance(separator, str) and len(separator) == 1
        if not is_character and separator not in (None, "none", "space"):
            raise DcamError(f"label_separator must be one character, space or none; received {separator!r}")


BY_EVIDENCE = TableRules()


def read_labels(
    path: Path, lines: Mapping[int, Cells], delimiter: str, rules: TableRules
) -> dict[Cells, tuple[str, ...]]:
    """The labels that each distinct row of cells means, judged against the whole table."""
    counts = collections.Counter(lines.values())
    pieces = {cells: [p for cell in cells for p in _split(cell, rules.label_separator)] for cells in counts}
    every = {piece for some in pieces.values() for piece in some}
    lists = any(cell.startswith("[") and "," in cell for cells in counts for cell in cells)
    if rules.label_separator is None and (lists or _commas_separate(path, every, delimiter)):
        pieces = {
            cells: [tidy(p) for piece in some for p in piece.split(",")] for cells, some in pieces.items()
        }
    pieces = {cells: [p for p in some if p and p not in NO_VALUE] for cells, some in pieces.items()}
    uses: collections.Counter[str] = collections.Counter()
    for cells, some in pieces.items():
        uses.update(dict.fromkeys(some, counts[cells]))
    known = {label.casefold() for label in uses}
    for line, cells in lines.items() if rules.label_separator is None else ():
        for label in pieces[cells]:
            if len(words := label.casefold().split()) > 1 and known.issuperset(words):
                raise DcamError(
                    f"{path}, line {line}: {label!r} could be one label or several; say which with "
                    "--label_separator=none or --label_separator=space"
                )
    spelling = _spellings(path, uses, rules.label_case)
    return {cells: tuple(spelling[label] for label in some) for cells, some in pieces.items()}


def _split(cell: str, separator: str | None) -> list[str]:
    if separator == "none":
        return [tidy(cell)]
    pattern = {None: "[;|\t]", "space": r"\s"}.get(separator) or re.escape(str(separator))
    return [tidy(piece) for piece in re.split(pattern, cell.strip("[]"))]


def _commas_separate(path: Path, labels: Collection[str], delimiter: str) -> bool:
    """Whether `cat, dog` is two labels or, like `tench, Tinca tinca` and `Tomato, healthy`, one."""
    parts = {label: [tidy(part).casefold() for part in label.split(",")] for label in sorted(labels)}
    homes, places = collections.defaultdict(set), collections.defaultdict(set)
    for some in parts.values():
        for place, part in enumerate(some):
            homes[part].add(tuple(some))
            places[part].add((place, len(some)))
    with_comma = [label for label in parts if "," in label]
    inner = {part for label in with_comma for part in parts[label] if part}
    shared = {part for part in inner if len(homes[part]) > 1}
    if not shared:
        return False
    are_decimals = delimiter != "," and all(re.fullmatch(r"-?\d+,\d+", label) for label in with_comma)
    # A name with fields, such as plant and disease, has each word in one place. A list of labels has not.
    are_fields = all(len(places[part]) == 1 for part in inner)
    # A row without a label is allowed only where photos have any number of them, so it speaks for a list.
    is_list = not are_decimals and not are_fields and ("" in labels or 2 * len(shared) > len(inner))
    example = next(label for label in with_comma if shared.intersection(parts[label]))
    taken, other = ("several labels", "none reads it as one") if is_list else ("one label", ", splits it")
    log.warning("%s: %r is read as %s; --label_separator=%s", path, example, taken, other)
    return is_list


def _spellings(path: Path, uses: Mapping[str, int], case: str | None) -> dict[str, str]:
    """Each label's class. `Cat` is taken as a slip for `cat`, but the letters `a` and `A` as two classes."""
    groups = collections.defaultdict(list)
    for label in sorted(uses, key=lambda label: (uses[label], label), reverse=True):
        groups[label.casefold()].append(label)
    clashes = [group for group in groups.values() if len(group) > 1]
    merges = case == "ignore" if case else not any(len(group[0]) == 1 for group in clashes)
    if clashes and not case:
        taken, other = (
            ("one class", "keep keeps them apart") if merges else ("two classes", "ignore joins them")
        )
        log.warning("%s: %r and %r are read as %s; --label_case=%s", path, *clashes[0][:2], taken, other)
    return {label: group[0] if merges else label for group in groups.values() for label in group}


def read_class_list(path: Path) -> list[str]:
    """A file with a class on each line. Lines may be numbered, as in `0 dog`, and then come in any order."""
    lines = [
        unicodedata.normalize("NFC", line.strip()) for line in read_text(path).splitlines() if line.strip()
    ]
    matches = (re.fullmatch(r"([0-9]{1,9})(?:\s*[:,;]\s*|\.?\s+)(\S.*)", line) for line in lines)
    numbered = {int(match[1]): match[2] for match in matches if match}
    # Other numbers are part of the names, as in `20 km/h`.
    if sorted(numbered) == list(range(len(lines))):
        return [numbered[number] for number in sorted(numbered)]
    return lines


def tidy(label: str) -> str:
    label = " ".join(unicodedata.normalize("NFC", label).split())
    label = re.sub(r"""^(['"])([^'"]*)\1$""", r"\2", label)  # From a list, as pandas writes one.
    return re.sub(r"^([0-9]+)\.0+$", r"\1", label)  # A column of whole numbers that was saved as floats.
