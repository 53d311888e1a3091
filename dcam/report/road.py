"""ROAD's figures, tables and words."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dcam.io.tables import write_frame
from dcam.metrics.intervals import Estimate
from dcam.report.finding import interval, verdict
from dcam.report.html import save_figures, write_page
from dcam.report.pictures import show
from dcam.road import removal
from dcam.road.imputers import Imputer
from dcam.road.removal import CONTROLS, ORDERS
from dcam.road.removal_curves import METRICS, Curves

ORDER_NAMES = {"morf": "Most relevant first", "lerf": "Least relevant first"}
_FAMILIES = {"ig": "Integrated Gradients", "gb": "Guided Backprop"}
_ENSEMBLES = {
    "": "",
    "_sg": ", the mean over noisy copies (SmoothGrad)",
    "_sq": ", the mean square over noisy copies",
}
_ENSEMBLES |= {"_var": ", the variance over noisy copies (VarGrad)"}
_MEANINGS = {x + y: family + how for x, family in _FAMILIES.items() for y, how in _ENSEMBLES.items()}
_MEANINGS |= zip(
    CONTROLS, ("pixels in a random order", "a smooth random map", "a blob at the centre"), strict=True
)
_CONTROL_LINES = dict(zip(CONTROLS, (":", "--", "-."), strict=True))


def draw(axes: Any, table: pd.DataFrame, methods: list[str]) -> None:
    """One panel of curves. Controls are grey."""
    colours = [*matplotlib.colormaps["tab10"].colors, *matplotlib.colormaps["Dark2"].colors]  # type: ignore[attr-defined]
    del colours[7]  # Grey.
    for number, method in enumerate(methods):
        rows = table[table["method"] == method]
        colour, dashes = "#555555" if method in CONTROLS else colours[number], _CONTROL_LINES.get(method, "-")
        axes.plot(rows["fraction"], rows["value"], color=colour, ls=dashes, lw=1.3, label=method)
        ends = (rows["ci_low"], rows["ci_high"])
        axes.fill_between(rows["fraction"], *ends, color=colour, alpha=0.3 / len(methods), lw=0)
    axes.set(xlabel="Fraction removed")
    axes.grid(axis="y", alpha=0.25)


def _curves(curves: Curves) -> Figure:
    figure, table = Figure(figsize=(9.5, 7)), curves.table
    for row, metric in zip(figure.subplots(2, 2, sharey="row"), reversed(METRICS), strict=True):
        for axes, order in zip(row, ORDERS, strict=True):
            rows = table[(table["order"] == order) & (table["metric"] == metric)]
            draw(axes, rows, list(table["method"].unique()))
            label = "Accuracy" if metric == "accuracy" else "True label's probability"
            axes.set(title=ORDER_NAMES[order], ylabel=label)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=7)
    return figure


def imputed(image: np.ndarray, maps: Mapping[str, np.ndarray], fills: Mapping[str, Imputer]) -> Figure:
    """One photo in [0, 1]: a row for each method, with its ranks, and then what the model is shown."""
    rng, size = np.random.default_rng(0), image.shape[1:3]
    columns = [
        (name, order, share)
        for name in fills
        for order in ORDERS
        for share in (0.2, 0.5, 0.9)[len(fills) - 1 :]
    ]
    figure = Figure(figsize=(1.2 * (len(columns) + 2) + 0.3, 1.2 * len(maps) + 0.6))
    panels = figure.subplots(len(maps), len(columns) + 2, squeeze=False)
    for row, (method, each) in zip(panels, maps.items(), strict=True):
        ranks = removal.ranks(each, size, rng)
        pictures = [image[0], matplotlib.colormaps["inferno"](1 - ranks[0] / ranks.size)]
        pictures += [
            fills[name](image, removal.kept(ranks, share, order))[0] for name, order, share in columns
        ]
        for axes, picture in zip(row, pictures, strict=True):
            show(axes, picture.clip(0, 1))
        row[0].set_ylabel(method)
    titles = (
        f"{name}\n{ORDER_NAMES[order].split()[0]} relevant\n{share:.0%} gone".strip()
        for name, order, share in columns
    )
    for axes, title in zip(panels[0], ["Photo", "Rank", *titles], strict=True):
        axes.set_title(title)
    return figure


def score_rows(curves: Curves) -> tuple[list[list[str]], str]:
    """The ranking, best first, and the best control."""
    scores = {
        (r.method, r.metric): Estimate(r.value, r.ci_low, r.ci_high) for r in curves.scores.itertuples()
    }
    methods = list(curves.scores["method"].unique())
    control = next(method for method in methods if method in CONTROLS)
    rows = [["Method", "Score by probability", "By accuracy", f"Minus {control}, paired"]]
    for method in methods:
        gap = interval(Estimate(*curves.difference(method, control)), "+") if method != control else "–"
        name = f"{method} (control)" if method in CONTROLS else method
        rows.append(
            [name, interval(scores[method, "probability"]), interval(scores[method, "accuracy"]), gap]
        )
    return rows, control


def ranking_finding(curves: Curves) -> str:
    (_, control), best = score_rows(curves), next(m for m in curves.scores["method"] if m not in CONTROLS)
    side = verdict(Estimate(*curves.difference(best, control)), "above", "below", "not clearly apart from")
    return f"The method that scores best is {best}, and it is {side} the best control, {control}."


def write_ranking(
    out: Path,
    curves: Curves,
    record: dict[str, Any],
    where: str,
    image: np.ndarray,
    maps: dict[str, np.ndarray],
    fill: Imputer,
) -> None:
    def figures() -> Iterator[tuple[str, Figure]]:
        rng = np.random.default_rng(0)
        controls = {name: removal.control(name, 1, image.shape[1:3], rng) for name in CONTROLS}
        yield "curves", _curves(curves)
        yield "imputed", imputed(image, maps | controls, {"": fill})

    write_frame(out / "curves.csv", curves.table)
    write_frame(out / "scores.csv", curves.scores)
    page = {"finding": ranking_finding(curves), "rows": score_rows(curves)[0], "count": curves.scores["n"][0]}
    page["meanings"] = {name: _MEANINGS[name] for name in curves.scores["method"] if name in _MEANINGS}
    write_page(
        out / "report.html", "road", record=record, where=where, figures=save_figures(out, figures()), **page
    )
