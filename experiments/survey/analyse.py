"""Exports a user study's answers, fits the paper's models, and writes a report.

    dcam survey analyse --answers=DIR --out=DIR

The survey may still be running. OUT gets report.html, and the answers and the tests as CSV files.
"""

from collections.abc import Sequence
from pathlib import Path

from dcam.commands.script import Script

from . import require
from .store import Store


def _analyse(answers: Path, out: Path) -> None:
    require("scipy")
    from .report import write_analysis

    lines = write_analysis(Store(answers), out)
    print(*lines, f"Report: {out / 'report.html'}", sep="\n")


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("answers", Path, "The --out of `dcam survey serve`.", required=True)
    script.flag("out", Path, "A new or empty folder for the analysis.", required=True)
    script.run(_analyse, tensorflow=False)


if __name__ == "__main__":
    main()
