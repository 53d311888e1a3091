"""The end of a run in the terminal."""

import itertools
import textwrap
from pathlib import Path

from dcam.evaluation.results import Results
from dcam.report.finding import finding
from dcam.report.road_section import StudyTest
from dcam.report.style import METRIC_NAMES
from dcam.training import costs
from dcam.training.plan import Plan
from dcam.training.runner import announce, run


def closing_table(results: Results) -> str:
    levels = results.bias.levels

    def cells(texts: list[str]) -> str:
        return "".join(f"{text:>7}" for text in texts)

    def value(variant: str, level: float | None, metric: str) -> str:
        return f"{results[variant, level, metric].value:.3f}" if (variant, level, metric) in results else "-"

    metrics, width = ("pcc", results.score), 7 * len(levels) + 3
    lines = [
        " " * 20 + "".join(f"{METRIC_NAMES[metric]:{width}}" for metric in metrics) + "Level",
        f"{results.bias.axis_label[:17]:18}"
        + (cells([f"{level:g}" for level in levels]) + "   ") * 2
        + cells(["R²"]),
    ]
    for variant in results.variants:
        blocks = [cells([value(variant, level, metric) for level in levels]) for metric in metrics]
        lines.append(f"{variant:18}" + "   ".join([*blocks, cells([value(variant, None, "bias_r2")])]))
    for variant in results.variants if results.bias.sides else ():
        if (variant, None, "bias_r2") in results:
            sides = (f"{side} {value(variant, None, f'bias_r2_{side}')}" for side in results.bias.sides)
            lines.append(f"R² of {variant} by side: {', '.join(sides)}")
    return "\n".join(lines)


def run_and_print(plan: Plan, out: Path, dry_run: bool = False) -> None:
    if dry_run:
        for planned in itertools.chain([plan], (make() for make in plan.compared)):
            announce(planned)
            print(costs.describe(planned))
        return
    if not (by_bias := run(plan, out)):
        return
    results = by_bias[0]
    for each in (*by_bias, *results.compared):
        print(f"\n{each.backbone}" * bool(results.compared), closing_table(each), sep="\n")
    print()
    print(textwrap.fill(" ".join(finding(results)), 100), *plan.notes, sep="\n\n", end="\n\n")
    if road := StudyTest.of(results):
        print(*(textwrap.fill(answer, 100) for answer in road.answers()), sep="\n\n", end="\n\n")
    if plan.single_model:
        print(f"Model:  {out / 'model'}")
    print(f"Report: {out / 'report.html'}")
