"""A user study's tables, plots and page."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd
import scipy.stats
from matplotlib.figure import Figure

from dcam.io.storage import new_folder
from dcam.io.tables import write_frame
from dcam.report.html import save_figures, write_page
from dcam.report.style import LINES

from . import mixed_models, tidy
from .stimulus_set import LEVELS
from .store import Store

NAMES = {
    "selection_similarity": "Selection similarity (PCC)",
    "truthfulness": "Truthfulness rating (1 to 10)",
    "confidence": "Confidence in the true label",
    "correct": "Labelled correctly",
    "helpfulness": "Helpfulness rating (−3 to 3)",
}
_LINES = {
    "unbiased": LINES["mean_cam"][0],
    "debiased": LINES["debiased_mb_mt"][0],
    "biased": LINES["regular"][0],
}
SIMULATED = "SIMULATED answers: no person gave them."


def write_analysis(store: Store, out: Path) -> list[str]:
    """Returns what to tell the researcher."""
    (people, ratings) = tidy.tables(store)
    study = store.setup["study"]
    is_simulated = store.setup["simulated"]
    included, fits, failures = ratings[ratings["status"] == tidy.INCLUDED], {}, {}
    for measure in tidy.MEASURES[study]:
        try:
            fits[measure] = mixed_models.fit(included, measure)
        except mixed_models.NoModelError as error:
            failures[measure] = f"No model of {measure}: {error}."
    findings = {measure: _finding(measure, fit.summary) for measure, fit in fits.items()}
    counts = ", ".join(f"{count} {status}" for status, count in people["status"].value_counts().items())
    summary = f"{len(people)} {'simulated ' if is_simulated else ''}participants consented"
    summary += f": {counts}." if counts else "."
    with new_folder(out) as draft:
        write_frame(draft / "participants.csv", people)
        write_frame(draft / "answers.csv", ratings)
        write_frame(draft / "screening.csv", tidy.screening(store, people))
        tables = {
            "effects": [fit.effects for fit in fits.values()],
            "contrasts": [fit.contrasts for fit in fits.values()],
            "models": [pd.DataFrame([{"measure": name} | fit.summary]) for name, fit in fits.items()],
        }
        for name, parts in tables.items() if fits else ():
            table = pd.concat(parts)
            # As text, since other tables round to eight places.
            write_frame(
                draft / f"{name}.csv", table.assign(p=table["p"].map("{:.3g}".format), simulated=is_simulated)
            )
        write_page(
            draft / "report.html",
            "analysis",
            Path(__file__).parent,
            study=study,
            warning=SIMULATED * is_simulated,
            summary=summary,
            measures={measure: NAMES[measure] for measure in tidy.MEASURES[study]},
            fits=fits,
            findings=findings,
            headline=_headline([side for side, _ in findings.values()], len(failures)),
            failures=failures,
            signed=signed,
            significance=mixed_models.SIGNIFICANCE,
            figures=save_figures(draft, _plots(included, study, is_simulated)),
        )
    lines = [*([SIMULATED] if is_simulated else []), summary, *(text for _, text in findings.values())]
    for measure, fit in fits.items():
        terms = fit.effects["effect"][fit.effects["p"] < mixed_models.SIGNIFICANCE]
        lines.append(f"Significant for {measure}: {', '.join(terms) or 'nothing'}.")
    return [*lines, *failures.values()]


def _finding(measure: str, summary: Mapping[str, float]) -> tuple[str, str]:
    """Whether the Debiased-CAM is better or worse than the Biased-CAM, and a sentence with the size."""
    value, p = summary["value"], summary["p"]
    side = "" if p >= mixed_models.SIGNIFICANCE else "better" if value > 0 else "worse"
    how = f"{signed(abs(value))[1:]} {'higher' if value > 0 else 'lower'}"
    outcome = f"so it is {side}" if side else "which is not significant at the paper’s threshold of p < .001"
    shown_p = "p < .001" if p < mixed_models.SIGNIFICANCE else f"p = {p:.3f}"
    return side, (
        f"{NAMES[measure]}: on blurred photos, {how} for the Debiased-CAM than for the Biased-CAM, {outcome} "
        f"(95 % interval {signed(summary['ci_low'])} to {signed(summary['ci_high'])}, {shown_p}; "
        f"R² {summary['r2']:.2f})."
    )


def signed(value: float) -> str:
    """Two decimals, or one significant digit where those would show nothing."""
    return f"{value:+.2f}" if abs(value) >= 0.005 else f"{value:+.1g}"


def _headline(sides: list[str], without_model: int) -> str:
    if not sides:
        return "There are too few answers for a result."
    counts = [f"{side} in {sides.count(side)}" for side in ("better", "worse") if side in sides]
    found = f"The debiased heatmaps are {' and '.join(counts)} of the {len(sides) + without_model} measures."
    if not counts:
        found = "No measure shows a clear difference between the debiased heatmaps and the original ones."
    return f"{found} No model could be fitted for {without_model} of them." if without_model else found


def _plots(ratings: pd.DataFrame, study: str, is_simulated: bool) -> Iterator[tuple[str, Figure]]:
    for measure in tidy.MEASURES[study] if len(ratings) else ():
        rows = ratings.dropna(subset=measure)
        panels = dict(iter(rows.groupby("moment", sort=False))) if "moment" in rows else {"": rows}
        figure = Figure(figsize=(3.6 * len(panels) + 1.2, 3.2))
        for axes, (moment, some) in zip(
            figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels.items(), strict=True
        ):
            for offset, (cam, colour) in enumerate(_LINES.items(), -1):
                # Each participant counts once, since one person's answers are not independent.
                means = (
                    some[some["cam"] == cam].groupby(["blur", "participant"])[measure].mean().groupby("blur")
                )
                reach = means.sem() * scipy.stats.t.ppf(0.95, means.size() - 1)
                line = {"color": colour, "marker": "o", "ms": 4, "label": f"{cam.title()}-CAM"}
                axes.errorbar(reach.index + 0.5 * offset, means.mean(), reach.fillna(0), **line)
            title = f"{moment.title()} the sharp photo" if moment else ""
            axes.set(xlabel="Blur σ", ylabel=NAMES[measure], xticks=LEVELS, title=title)
            axes.grid(axis="y", alpha=0.25)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
        if is_simulated:
            figure.suptitle(SIMULATED, color=_LINES["biased"])
        yield measure, figure
