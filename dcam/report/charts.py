"""The report's plots of numbers."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dcam.evaluation import readable
from dcam.evaluation.results import Results
from dcam.metrics.intervals import Estimate
from dcam.report.style import LINES, METRIC_NAMES

_NARROW_WIDTH = 3.6
_AXES = {"pcc": "Heatmaps’ match (PCC)", "partial_pcc": "Beyond the constant map (partial PCC)"}


def panels_of(count: int, columns: int, size: tuple[float, float], narrow: bool) -> tuple[Figure, list[Axes]]:
    """Panels of that size in inches. A `narrow` figure has one column, which is legible on a phone."""
    columns, rows = (1, count) if narrow else (columns, -(-count // columns))
    figure = Figure(
        figsize=(_NARROW_WIDTH if narrow else columns * size[0], rows * size[1] * (0.8 if narrow else 1))
    )
    return figure, list(figure.subplots(rows, columns, squeeze=False).ravel())


def _legend(figure: Figure, axes: Axes, narrow: bool) -> None:
    handles, labels = axes.get_legend_handles_labels()
    columns = 1 if narrow else 3
    figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(labels) // columns))
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, handlelength=3.5)


def curves(results: Results, narrow: bool = False) -> Figure:
    metrics = ("pcc", "partial_pcc", *results.task.metrics)
    columns, width = (2, 4.5) if len(metrics) == 4 else (3, 3.6)
    figure, panels = panels_of(len(metrics), columns, (width, 3.1), narrow)
    for axes, metric in zip(panels, metrics, strict=True):
        for variant in results.variants:
            levels = results.bias.levels
            if not any((variant, level, metric) in results for level in levels):
                continue
            # A line breaks at a level that has no model, since it would claim a score there.
            keys = [(variant, level, metric) for level in levels]
            points = [results[key] if key in results else Estimate(np.nan, np.nan, np.nan) for key in keys]
            colour, dashes, marker = LINES[variant]
            values, lows, highs = zip(*((p.value, p.low, p.high) for p in points), strict=True)
            line = {"color": colour, "ls": dashes, "marker": marker, "ms": 4.5, "lw": 1.4}
            axes.plot(levels, values, label=readable(variant), **line)  # type: ignore[arg-type]
            axes.fill_between(levels, lows, highs, color=colour, alpha=0.12, lw=0)
        label = _AXES.get(metric, METRIC_NAMES[metric])
        axes.set(xlabel=results.bias.axis_label, ylabel=label)
        axes.set_xticks(results.bias.levels, map(results.bias.tick, results.bias.levels))
        axes.grid(axis="y", alpha=0.25)
    _legend(figure, panels[0], narrow)
    return figure


def backbones(by_backbone: Sequence[Results], narrow: bool = False) -> Figure:
    """At the strongest level, the variants that every backbone has."""
    first, level = by_backbone[0], by_backbone[0].bias.strongest
    figure, panels = panels_of(3, 3, (3.7, 3.5), narrow)
    shared = [name for name in first.variants if all((name, level, "pcc") in each for each in by_backbone)]
    for axes, metric in zip(panels, ("pcc", "partial_pcc", first.score), strict=True):
        for offset, variant in zip(np.linspace(-0.27, 0.27, len(shared)), shared, strict=True):
            if (variant, level, metric) in first:
                points = [each[variant, level, metric] for each in by_backbone]
                places, (colour, _, marker) = np.arange(len(points)) + offset, LINES[variant]
                axes.vlines(places, [p.low for p in points], [p.high for p in points], color=colour, lw=1.2)
                axes.plot(
                    places, [p.value for p in points], marker or "_", color=colour, label=readable(variant)
                )
        axes.set_ylabel(f"{METRIC_NAMES[metric]}, {first.bias.describe(level)}")
        axes.set_xlim(-0.5, len(by_backbone) - 0.5)
        axes.set_xticks(range(len(by_backbone)), [each.backbone for each in by_backbone], rotation=20)
        axes.grid(axis="y", alpha=0.25)
    _legend(figure, panels[0], narrow)
    return figure


def level_fit(results: Results, variants: Sequence[str], narrow: bool = False) -> Figure:
    figure, panels = panels_of(len(variants), len(variants), (3.8, 3.5), narrow)
    levels, label = results.bias.levels, results.bias.axis_label
    for axes, variant in zip(panels, variants, strict=True):
        guesses = [
            np.concatenate([np.asarray(trial.predictions(variant, level).levels) for trial in results.trials])
            for level in levels
        ]
        axes.plot(results.bias.span, results.bias.span, color="#999999", lw=0.8)
        axes.boxplot(
            [each[np.isfinite(each)] for each in guesses],
            positions=levels,
            widths=0.4 * np.diff(levels).min(),
            whis=(2.5, 97.5),
            showfliers=False,
            manage_ticks=False,
            patch_artist=True,
            boxprops={"facecolor": LINES[variant][0], "alpha": 0.6},
            medianprops={"color": "black"},
        )
        title = f"{readable(variant)}: R² = {results[variant, None, 'bias_r2'].value:.2f}"
        sides = (
            f"{side} {results[variant, None, f'bias_r2_{side}'].value:.2f}" for side in results.bias.sides
        )
        title += f"\n({', '.join(sides)})" if results.bias.sides else ""
        axes.set(
            title=title, xlabel=f"{label}, true", ylabel=f"{label}, predicted", xticks=levels, yticks=levels
        )
    return figure
