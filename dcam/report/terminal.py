"""The end of a run in the terminal."""

import textwrap
from pathlib import Path

from dcam.evaluation.results import Results
from dcam.report.finding import finding
from dcam.report.style import METRIC_NAMES
from dcam.training.plan import Plan
from dcam.training.runner import run


def closing_table(results: Results) -> str:
    levels = results.bias.levels

    def cells(texts: list[str]) -> str:
        return "".join(f"{text:>7}" for text in texts)

    def value(variant: str, level: float | None, metric: str) -> str:
        return f"{results[variant, level, metric].value:.3f}" if (variant, level, metric) in results else "-"

    metrics, width = ("pcc", "pr_auc"), 7 * len(levels) + 3
    lines = [
        " " * 20 + "".join(f"{METRIC_NAMES[metric]:{width}}" for metric in metrics) + "Level",
        f"{results.bias.axis_label[:17]:18}"
        + (cells([f"{level:g}" for level in levels]) + "   ") * 2
        + cells(["R²"]),
    ]
    for variant in results.variants:
        blocks = [cells([value(variant, level, metric) for level in levels]) for metric in metrics]
        lines.append(f"{variant:18}" + "   ".join([*blocks, cells([value(variant, None, "bias_r2")])]))
    return "\n".join(lines)


def run_and_print(plan: Plan, out: Path) -> None:
    by_bias = run(plan, out)
    results = by_bias[0]
    print(*(f"\n{closing_table(each)}\n" for each in by_bias), sep="")
    print(textwrap.fill(" ".join(finding(results)), 100), *plan.notes, sep="\n\n", end="\n\n")
    if plan.single_model:
        print(f"Model:  {out / 'model'}")
    print(f"Report: {out / 'report.html'}")
