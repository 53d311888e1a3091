"""The ROAD section of a study's report."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dcam import metrics
from dcam.evaluation import REGULAR, readable
from dcam.io.tables import write_frame
from dcam.metrics.intervals import Bootstrap, Estimate
from dcam.report.finding import interval, verdict
from dcam.report.road import ORDER_NAMES, draw, score_rows
from dcam.road.removal import FRACTIONS, ORDERS
from dcam.road.removal_curves import Curves, combined


class StudyTest:
    """Answers, figure and tables for ROAD's verdicts on a variant, which `found` holds by `judge/method`."""

    def __init__(self, found: Mapping[str, np.ndarray], variant: str) -> None:
        self._found, self._variant = found, variant
        self.curves = {
            judge: Curves(
                FRACTIONS,
                {key.partition("/")[2]: v for key, v in found.items() if key.startswith(f"{judge}/")},
            )
            for judge in dict.fromkeys(key.partition("/")[0] for key in found)
        }
        self.count = len(found["clean/random"])
        self.tables = {
            judge: [[readable(name), *cells] for name, *cells in score_rows(curves)[0]]
            for judge, curves in self.curves.items()
        }

    def _gap(self, *keys: str) -> Estimate:
        """The paired difference a − b of two keys' scores, or (a − b) − (c − d) of four."""
        scores = sum(
            sign * combined(self._found[key]) for sign, key in zip((1, -1, -1, 1), keys, strict=False)
        )
        return Estimate.of(Bootstrap(self.count).replicates(metrics.mean, np.asarray(scores)))

    def answers(self) -> list[str]:
        ours = self._variant
        own = self._gap(f"{ours}/{ours}", f"{REGULAR}/{REGULAR}")
        net = self._gap(f"{ours}/{ours}", f"{REGULAR}/{REGULAR}", f"{ours}/centre", f"{REGULAR}/centre")
        clean, centre = (self._gap(f"clean/{ours}", f"clean/{other}") for other in (REGULAR, "centre"))
        more = verdict(own, "more", "less", "not clearly more or less")
        better = verdict(clean, "better", "worse", "not clearly better or worse")
        return [
            f"On the biased photos, the map of “{readable(ours)}” is {more} faithful to its model than the "
            f"original model’s map is to its own: {interval(own, '+')}. A surer model has more to lose; net "
            f"of each model's centred blob, the difference is {interval(net, '+')}.",
            f"On the clean photos, it finds the pixels that the original model needs {better} than that "
            f"model’s map of the biased photo: {interval(clean, '+')}. Against the centred blob it scores "
            f"{interval(centre, '+')}.",
        ]

    def figure(self) -> Figure:
        figure = Figure(figsize=(3.4 * len(self.curves), 6))
        methods = list(self.curves["clean"].table["method"].unique())
        for column, (judge, curves) in zip(
            figure.subplots(2, len(self.curves), sharey=True).T, self.curves.items(), strict=True
        ):
            table = curves.table[curves.table["metric"] == "probability"]
            for axes, order in zip(column, ORDERS, strict=True):
                draw(axes, table[table["order"] == order], methods)
                axes.set(ylabel=f"Probability, {ORDER_NAMES[order].lower()}")
            column[0].set_title(
                "Original model, clean photos" if judge == "clean" else f"{readable(judge)}, biased photos"
            )
        handles, names = axes.get_legend_handles_labels()
        figure.legend(handles, list(map(readable, names)), loc="outside upper center", ncols=4)
        return figure

    def write_tables(self, out: Path) -> None:
        for name, file in (("scores", "road_scores.csv"), ("table", "road_curves.csv")):
            frames = (getattr(curves, name).assign(judge=judge) for judge, curves in self.curves.items())
            write_frame(out / file, pd.concat(frames))
