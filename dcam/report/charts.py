"""The report's plots of numbers."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from dcam.evaluation.results import Results
from dcam.report.style import LINES, METRIC_NAMES


def curves(results: Results) -> Figure:
    metrics = ("pcc", "partial_pcc", *results.task.metrics)
    figure = Figure(figsize=(9, 6.6) if len(metrics) == 4 else (11, 4.2))
    panels = figure.subplots(*((2, 2) if len(metrics) == 4 else (1, len(metrics)))).ravel()
    for axes, metric in zip(panels, metrics, strict=True):
        for variant in results.variants:
            levels = [level for level in results.levels(variant) if (variant, level, metric) in results]
            if not levels:
                continue
            points = [results[variant, level, metric] for level in levels]
            colour, dashes, marker = LINES[variant]
            values, lows, highs = zip(*((p.value, p.low, p.high) for p in points), strict=True)
            axes.plot(levels, values, color=colour, ls=dashes, marker=marker, ms=4.5, lw=1.4, label=variant)
            axes.fill_between(levels, lows, highs, color=colour, alpha=0.12, lw=0)
        axes.set(xlabel=results.bias.axis_label, ylabel=METRIC_NAMES[metric], xticks=results.bias.levels)
        axes.grid(axis="y", alpha=0.25)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, handlelength=3.5
    )
    return figure


def backbones(by_backbone: Sequence[Results]) -> Figure:
    """At the strongest level, the variants that every backbone has."""
    first, level = by_backbone[0], by_backbone[0].bias.strongest
    figure = Figure(figsize=(11, 3.8))
    panels = figure.subplots(1, 3)
    shared = [name for name in first.variants if all((name, level, "pcc") in each for each in by_backbone)]
    for axes, metric in zip(panels, ("pcc", "partial_pcc", first.score), strict=True):
        for offset, variant in zip(np.linspace(-0.27, 0.27, len(shared)), shared, strict=True):
            if (variant, level, metric) in first:
                points = [each[variant, level, metric] for each in by_backbone]
                places, (colour, _, marker) = np.arange(len(points)) + offset, LINES[variant]
                axes.vlines(places, [p.low for p in points], [p.high for p in points], color=colour, lw=1.2)
                axes.plot(places, [p.value for p in points], marker or "_", color=colour, label=variant)
        axes.set(
            ylabel=f"{METRIC_NAMES[metric]}, {first.bias.describe(level)}",
            xlim=(-0.5, len(by_backbone) - 0.5),
        )
        axes.set_xticks(range(len(by_backbone)), [each.backbone for each in by_backbone])
        axes.grid(axis="y", alpha=0.25)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def level_fit(results: Results, variants: Sequence[str]) -> Figure:
    figure = Figure(figsize=(3.8 * len(variants), 3.5))
    levels, label = results.bias.levels, results.bias.axis_label
    for axes, variant in zip(figure.subplots(1, len(variants), squeeze=False)[0], variants, strict=True):
        guesses = [
            np.concatenate([np.asarray(trial.predictions(variant, level).levels) for trial in results.trials])
            for level in levels
        ]
        axes.plot(results.bias.span, results.bias.span, color="#999999", lw=0.8)
        axes.boxplot(
            guesses,
            positions=levels,
            widths=0.4 * np.diff(levels).min(),
            whis=(2.5, 97.5),
            showfliers=False,
            manage_ticks=False,
            patch_artist=True,
            boxprops={"facecolor": LINES[variant][0], "alpha": 0.6},
            medianprops={"color": "black"},
        )
        title = f"{variant}: R² = {results[variant, None, 'bias_r2'].value:.2f}"
        sides = (
            f"{side} {results[variant, None, f'bias_r2_{side}'].value:.2f}" for side in results.bias.sides
        )
        title += f"\n({', '.join(sides)})" * bool(results.bias.sides)
        axes.set(
            title=title, xlabel=f"{label}, true", ylabel=f"{label}, predicted", xticks=levels, yticks=levels
        )
        axes.tick_params(labelsize=8)
    return figure
