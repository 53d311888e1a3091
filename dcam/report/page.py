"""report.html, and its figures as files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from dcam.evaluation import MEAN_CAM
from dcam.evaluation.checks import RANDOMISED_PHOTOS
from dcam.evaluation.claims import Claim
from dcam.evaluation.results import Results
from dcam.metrics.intervals import RESAMPLES
from dcam.report import bias_table, charts, style
from dcam.report.finding import finding, interval, lead
from dcam.report.html import save_figures, write_page
from dcam.report.pictures import Gallery
from dcam.report.road_section import StudyTest

_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


def write_report(
    out: Path,
    title: str,
    record: dict[str, Any],
    by_bias: Sequence[Results],
    known_biases: Sequence[str],
    claims: Sequence[Claim],
    road: StudyTest | None,
) -> None:
    """Writes about the first bias, with a table for any others. Adds a summary to the run's `record`."""
    results = by_bias[0]
    variant, baseline = lead(results.variants)
    gallery = Gallery(results, variant, baseline)
    figures = save_figures(out, _figures(by_bias, known_biases, gallery))
    if road:
        figures |= save_figures(out, (("road", each.figure()) for each in [road]))
        road.write_tables(out)
    judged = [(claim.text, *claim.judge(results)) for claim in claims]
    record["summary"] = {"title": title, "finding": finding(results), "claims": judged}
    record["summary"]["road"] = road.answers() if road else []
    write_page(
        out / "report.html",
        "report",
        title=title,
        record=record,
        captions=[gallery.captions(gallery.at(q)) for q in _QUANTILES if not results.task.classifies],
        results=results,
        finding=finding(results),
        variant=variant,
        baseline=baseline,
        figures=figures,
        claims=judged,
        road=road,
        metric_names={key: name for key, name in style.METRIC_NAMES.items() if key in results.metrics},
        check_names=style.CHECK_NAMES,
        randomised_photos=RANDOMISED_PHOTOS,
        interval=interval,
        resamples=RESAMPLES,
    )


def _figures(
    by_bias: Sequence[Results], known_biases: Sequence[str], gallery: Gallery
) -> Iterator[tuple[str, Figure]]:
    results = by_bias[0]
    models = [variant for variant in results.variants if variant != MEAN_CAM]
    yield "curves", charts.curves(results)
    yield "cam_grid", gallery.grid(gallery.at(0.5), models)
    yield "contours", gallery.contours([gallery.at(quantile) for quantile in _QUANTILES])
    if predicting := [variant for variant in models if (variant, None, "bias_r2") in results]:
        yield "levels", charts.level_fit(results, predicting)
    if results.compared:
        yield "backbones", charts.backbones([results, *results.compared])
    if len(by_bias) > 1:
        yield "bias_table", bias_table.scores(by_bias, known_biases)
        yield "previews", bias_table.previews(results.photos[gallery.at(0.5)], [r.bias for r in by_bias])
