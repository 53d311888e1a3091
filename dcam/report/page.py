"""report.html, and its figures as files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from dcam.evaluation.checks import RANDOMISED_PHOTOS
from dcam.evaluation.intervals import RESAMPLES
from dcam.evaluation.results import Results
from dcam.report import bias_table, charts, style
from dcam.report.finding import finding, interval, lead
from dcam.report.html import save_figures, write_page
from dcam.report.pictures import Gallery
from dcam.report.road_section import StudyTest
from dcam.training.plan import Plan
from dcam.training.variants import MEAN_CAM

_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)


def write_report(out: Path, plan: Plan, by_bias: Sequence[Results], record: dict[str, Any]) -> None:
    """The page follows the first bias, and gives any others a table."""
    results = by_bias[0]
    variant, baseline = lead(results.variants)
    road = StudyTest.of(results)
    gallery = Gallery(plan, results, variant, baseline)
    figures = save_figures(out, _figures(plan, by_bias, gallery))
    if road:
        figures |= save_figures(out, (("road", each.figure()) for each in [road]))
        road.write_tables(out)
    claims = [(claim.text, *claim.judge(results)) for claim in plan.claims]
    record["summary"] = {"title": plan.title, "finding": finding(results), "claims": claims}
    record["summary"]["road"] = road.answers() if road else []
    write_page(
        out / "report.html",
        "report",
        plan=plan,
        record=record,
        captions=[gallery.captions(gallery.at(q)) for q in _QUANTILES if plan.subject.task == "caption"],
        results=results,
        finding=finding(results),
        variant=variant,
        baseline=baseline,
        figures=figures,
        claims=claims,
        road=road,
        metric_names={key: name for key, name in style.METRIC_NAMES.items() if key in results.metrics},
        check_names=style.CHECK_NAMES,
        randomised_photos=RANDOMISED_PHOTOS,
        interval=interval,
        resamples=RESAMPLES,
    )


def _figures(plan: Plan, by_bias: Sequence[Results], gallery: Gallery) -> Iterator[tuple[str, Figure]]:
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
        yield "bias_table", bias_table.scores(by_bias, plan.known_biases or [])
        yield "previews", bias_table.previews(plan.parts["test"][gallery.at(0.5)], plan.bias.components)
