"""Writing CSV files."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.io.files import write_text

if TYPE_CHECKING:
    import pandas as pd


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([header, *([_cell(value) for value in row] for row in rows)])
    write_text(path, text.getvalue())


def write_frame(path: Path, frame: "pd.DataFrame") -> None:
    write_csv(path, list(frame.columns), frame.astype(object).where(frame.notna(), None).to_numpy().tolist())


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{round(value, 8) + 0.0:.8g}"
    # A spreadsheet would run such text as a formula; the apostrophe is its own mark for plain text.
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return value
