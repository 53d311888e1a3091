"""What a run prints: its costs before it starts, or its results at the end."""

import textwrap
from collections.abc import Sequence

from dcam.evaluation.results import Results
from dcam.report.conclusion import conclude
from dcam.report.style import METRIC_NAMES
from dcam.runs import costs
from dcam.runs.lifecycle import Summary, announce
from dcam.runs.plan import Plan


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    return "\n".join("".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def closing_table(results: Results) -> str:
    """Every variant's PCC and score at each level, and the R² of its predicted levels."""
    columns: list = [(level, metric) for metric in ("pcc", results.score) for level in results.bias.levels]
    columns.append((None, "bias_r2"))
    rows = [
        [
            "",
            *(METRIC_NAMES[metric] if level == columns[0][0] else "" for level, metric in columns[:-1]),
            "Level",
        ]
    ]
    rows.append([results.bias.axis_label, *(results.bias.tick(level) for level, _ in columns[:-1]), "R²"])
    for variant in results.variants:
        keys = ((variant, level, metric) for level, metric in columns)
        rows.append([variant, *(f"{results[key].value:.3f}" if key in results else "-" for key in keys)])
    return aligned(rows)


def print_costs(plan: Plan) -> None:
    announce(plan)
    print(costs.describe(plan))


def print_summary(summary: Summary | None) -> None:
    """Prints nothing on a worker other than the chief, which has no summary."""
    if summary is None:
        return
    results = summary.by_bias[0]
    for each in (*summary.by_bias, *results.compared):
        print(f"\n{each.backbone}" if results.compared else "", closing_table(each), sep="\n")
    conclusion = conclude(summary.by_bias)
    print("", textwrap.fill(f"{conclusion.headline} {conclusion.advice}", 100), "", sep="\n")
    print(aligned(conclusion.table), end="\n\n")
    for note in filter(None, [conclusion.on_clean, *summary.notes]):
        print(note, end="\n\n")
    if summary.road:
        print(*(textwrap.fill(answer, 100) for answer in summary.road.answers()), sep="\n\n", end="\n\n")
    if (summary.folder / "model").exists():
        print(f"Model:  {summary.folder / 'model'}")
    print(f"Report: {summary.folder / 'report.html'}")
