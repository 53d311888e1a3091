"""The experiment's tables and report."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dcam.io.tables import write_csv, write_frame
from dcam.report import road
from dcam.report.finding import interval
from dcam.report.html import save_figures, write_page
from dcam.road.attribution import METHODS
from dcam.road.imputers import Imputer, impute
from dcam.road.removal import ORDERS

from .outcome import Outcome

_PUBLISHED = ("fixed", "linear")
_RETRAINING = ("not retrained", "retrained")
# Two strategies, each an order and whether it retrains, and the paper's correlation for each imputer.
_COMPARISONS = {
    "MoRF against LeRF, retrained": (("morf", 1), ("lerf", 1), (-0.01, 0.61)),
    "MoRF against LeRF, not retrained": (("morf", 0), ("lerf", 0), (0.01, 0.58)),
    "Retrained against not, MoRF": (("morf", 1), ("morf", 0), (0.15, 0.84)),
    "Retrained against not, LeRF": (("lerf", 1), ("lerf", 0), (0.09, 0.94)),
}
_PAPER_SECONDS = ((18.0, 33.3), (3903, 4686))


def write_outcome(out: Path, outcome: Outcome, record: dict[str, Any]) -> None:
    seeds, accuracies = range(outcome.design.seeds), outcome.accuracies()
    imputers = outcome.design.imputers
    spearman = {
        (name, imputer): (outcome.consistency(first, second, imputer), published)
        for name, (first, second, paper) in _COMPARISONS.items()
        for imputer, published in itertools.zip_longest(imputers, paper)
    }
    chance = np.bincount(outcome.labels).max() / len(outcome.labels)
    leaks = {
        method: outcome.pooled([outcome.leaks[seed, method] for seed in seeds])
        for method in (*METHODS, "random")
    }
    curves = len(seeds) * len(METHODS) * len(ORDERS)
    seconds: dict[str, Any] = {
        i: sum(cell["seconds"] for key, cell in outcome.cells.items() if key[3] == i) / curves
        for i in imputers
    }
    ends = ["value", "ci_low", "ci_high"]
    write_frame(out / "results.csv", accuracies)
    write_csv(
        out / "spearman.csv",
        ["comparison", "imputer", *ends, "paper"],
        [[*key, *vars(ours).values(), paper] for key, (ours, paper) in spearman.items()],
    )
    write_csv(
        out / "leakage.csv",
        ["method", *ends, "chance"],
        [[name, *vars(ours).values(), chance] for name, ours in leaks.items()],
    )
    write_csv(
        out / "times.csv",
        ["imputer", "retrained", "seconds"],
        [[i, bool(r), seconds[i][r]] for i in imputers for r in (0, 1)],
    )

    tables = {
        "spearman": [["", "Fixed", "Paper", "Linear", "Paper", *["GAN"] * outcome.design.gan]],
        "leakage": [["Masks of", "Accuracy", "Chance"]],
    }
    for name in _COMPARISONS:
        cells = ((interval(ours), f"{paper:.2f}") for ours, paper in (spearman[name, i] for i in _PUBLISHED))
        more = (interval(spearman[name, imputer][0]) for imputer in imputers[len(_PUBLISHED) :])
        tables["spearman"].append([name, *itertools.chain(*cells), *more])
    tables["leakage"] += [[name, interval(ours), f"{chance:.3f}"] for name, ours in leaks.items()]
    tables["times"] = [["Seconds for one curve", "Fixed", "Linear", "Linear / fixed", "The paper's ratio"]]
    for r, (name, paper) in enumerate(zip(_RETRAINING, _PAPER_SECONDS, strict=True)):
        fixed, linear = (seconds[imputer][r] for imputer in _PUBLISHED)
        tables["times"].append(
            [name, f"{fixed:.2f}", f"{linear:.2f}", f"{linear / fixed:.2f}", f"{paper[1] / paper[0]:.2f}"]
        )
    fixed, linear = (
        np.mean([spearman[name, imputer][0].value for name in _COMPARISONS]) for imputer in _PUBLISHED
    )
    finding = (
        f"On average, the strategies' rankings correlate at {linear:z.2f} with a linear fill "
        f"and {fixed:z.2f} with a fixed one."
    )
    clean = outcome.pooled(outcome.clean_retrained)
    facts = {
        "clean": interval(clean),
        "clean_for_maps": interval(outcome.pooled(outcome.clean)),
        "retrainings": len(outcome.cells),
        "finding": finding,
    }
    if leaky := [method for method in METHODS if leaks[method].low > clean.high]:
        record["notes"].append(
            f"The masks of {', '.join(leaky)} tell the class better than the whole photo does. A retrained "
            "model can learn to read them, so its curves show that leak more than they show faithfulness."
        )
    figures = save_figures(out, _figures(outcome, accuracies))
    write_page(
        out / "report.html",
        "grid",
        Path(__file__).parent,
        record=record,
        tables=tables,
        figures=figures,
        **facts,
    )
    for rows in tables.values():
        widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)]
        print("", *("".join(map(str.ljust, row, widths)).rstrip() for row in rows), sep="\n")
    print("", finding, *record["notes"], "", f"Report: {out / 'report.html'}", sep="\n")


def _figures(outcome: Outcome, accuracies: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    figure = Figure(figsize=(12, 6.2))
    groups = accuracies.groupby(["order", "imputer", "retrained"], sort=False)
    for axes, ((order, imputer, retrained), rows) in zip(
        figure.subplots(2, len(groups) // 2, sharey=True).ravel(), groups, strict=True
    ):
        road.draw(axes, rows, list(METHODS))
        axes.set(
            title=f"{imputer}, {_RETRAINING[int(retrained)]}",
            ylabel=f"Accuracy, {road.ORDER_NAMES[order].lower()}",
        )
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(METHODS))
    yield "curves", figure
    fills: dict[str, Imputer] = {name: functools.partial(impute, seed=0, method=name) for name in _PUBLISHED}
    fills |= {"gain": outcome.gan} if outcome.gan else {}
    yield "imputed", road.imputed(outcome.image, outcome.example, fills)
