"""What a run prints: its costs before it starts, or its results at the end."""

import textwrap

from dcam.evaluation.results import Results
from dcam.report.conclusion import conclude
from dcam.report.style import METRIC_NAMES
from dcam.runs import costs
from dcam.runs.frame import Summary, announce
from dcam.runs.plan import Plan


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
    for variant in results.variants:
        if (variant, (strongest := results.bias.strongest), "pcc_jpeg") in results:
            jpeg, noise = (value(variant, strongest, metric) for metric in ("pcc_jpeg", "pcc_noise_jpeg"))
            lines.append(
                f"PCC of {variant} at {strongest:g}: {jpeg} after JPEG, {noise} after noise and JPEG"
            )
    for variant in results.variants if results.bias.sides else ():
        if (variant, None, "bias_r2") in results:
            sides = (f"{side} {value(variant, None, f'bias_r2_{side}')}" for side in results.bias.sides)
            lines.append(f"R² of {variant} by side: {', '.join(sides)}")
    return "\n".join(lines)


def print_costs(plan: Plan) -> None:
    announce(plan)
    print(costs.describe(plan))


def print_summary(summary: Summary | None) -> None:
    """Prints nothing on a worker other than the chief, which has no summary."""
    if summary is None:
        return
    results = summary.by_bias[0]
    for each in (*summary.by_bias, *results.compared):
        print(f"\n{each.backbone}" * bool(results.compared), closing_table(each), sep="\n")
    print()
    for paragraph in conclude(summary.by_bias).paragraphs():
        print(textwrap.fill(paragraph, 100), end="\n\n")
    for note in summary.notes:
        print(note, end="\n\n")
    if summary.road:
        print(*(textwrap.fill(answer, 100) for answer in summary.road.answers()), sep="\n\n", end="\n\n")
    if (summary.folder / "model").exists():
        print(f"Model:  {summary.folder / 'model'}")
    print(f"Report: {summary.folder / 'report.html'}")
