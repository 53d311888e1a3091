"""The report's plots of numbers."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from dcam.evaluation.results import Results
from dcam.report.style import LINES, METRIC_NAMES


def curves(results: Results) -> Figure:
    figure = Figure(figsize=(9, 6.6))
    panels = figure.subplots(2, 2).ravel()
    for axes, metric in zip(panels, ("pcc", "partial_pcc", "pr_auc", "accuracy"), strict=True):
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
        axes.set(
            title=title, xlabel=f"{label}, true", ylabel=f"{label}, predicted", xticks=levels, yticks=levels
        )
    return figure
