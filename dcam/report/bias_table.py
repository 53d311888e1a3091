"""Figures with a row for each bias and a column for each level."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from dcam.biases import Bias
from dcam.data.example import Example
from dcam.evaluation import MEAN_CAM, RESTORED, readable
from dcam.evaluation.results import Results
from dcam.report.charts import panels_of
from dcam.report.pictures import show
from dcam.report.style import METRIC_NAMES


def previews(example: Example, biases: Sequence[Bias]) -> Figure:
    columns = max(len(bias.levels) for bias in biases)
    figure = Figure(figsize=(1.4 * columns + 0.3, 1.4 * len(biases)))
    for row, bias in zip(figure.subplots(len(biases), columns, squeeze=False), biases, strict=True):
        row[0].set_ylabel(bias.name)
        for axes, level in zip(row, bias.levels, strict=False):
            show(axes, bias.render(example, level), bias.describe(level))
        for axes in row[len(bias.levels) :]:
            axes.set_axis_off()
    return figure


def scores(by_bias: Sequence[Results], known: Sequence[str], narrow: bool = False) -> Figure:
    """Accuracy and PCC down, models across."""
    variants = [variant for variant in by_bias[0].variants if variant not in (MEAN_CAM, RESTORED)]
    columns = max(len(results.bias.levels) for results in by_bias)
    names = [r.bias.name + ("" if r.bias.name in known or not known else " (unseen)") for r in by_bias]
    size = (0.68 * columns + 1.2, 0.5 * len(by_bias) + 0.4)
    figure, panels = panels_of(2 * len(variants), len(variants), size, narrow)
    for row, metric in zip(
        np.reshape(np.array(panels), (2, -1)), (by_bias[0].task.metrics[-1], "pcc"), strict=True
    ):
        for axes, variant in zip(row, variants, strict=True):
            table = np.full((len(by_bias), columns), np.nan)
            for y, results in enumerate(by_bias):
                for x, level in enumerate(results.bias.levels):
                    value = table[y, x] = results[variant, level, metric].value
                    style = {"ha": "center", "va": "center", "color": "white" if value > 0.6 else "black"}
                    axes.text(x, y - 0.13, f"{value:.2f}", weight="bold", **style)
                    axes.text(x, y + 0.26, f"at {level:g}", size=7.5, **style)
            axes.imshow(table, cmap="Blues", vmin=0, vmax=1, aspect="auto")
            axes.set(title=f"{METRIC_NAMES[metric]}: {readable(variant)}", xticks=[])
            axes.set_yticks(range(len(names)), names)
            axes.spines[:].set_visible(False)
    return figure
