"""report.html, and its figures as files."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from dcam.evaluation import MEAN_CAM, readable
from dcam.evaluation.checks import RANDOMISED_PHOTOS
from dcam.evaluation.results import Results
from dcam.metrics.intervals import RESAMPLES
from dcam.report import bias_table, charts, style
from dcam.report.conclusion import conclude
from dcam.report.finding import interval, lead
from dcam.report.html import for_page, picture_url, save_figures, write_page
from dcam.report.pictures import Gallery
from dcam.report.real_frames import RealFrames
from dcam.report.road_section import StudyTest

_FOR_TEMPLATE: dict = {
    "picture_url": picture_url,
    "readable": readable,
    "interval": interval,
    "resamples": RESAMPLES,
}
_FOR_TEMPLATE |= {"check_names": style.CHECK_NAMES, "randomised_photos": RANDOMISED_PHOTOS}


def write_report(
    out: Path,
    title: str,
    record: dict[str, Any],
    by_bias: Sequence[Results],
    known_biases: Sequence[str],
    claims: Sequence[tuple[str, str, str]],
    road: StudyTest | None,
    frames: RealFrames | None,
) -> None:
    """Writes about the first bias, with a table for any others. Adds a summary to the run's `record`."""
    results = by_bias[0]
    gallery = Gallery(results, variant := lead(results.variants))
    figures = save_figures(out, itertools.chain(_charts(by_bias, known_biases), _pictures(by_bias, gallery)))
    figures |= for_page(
        (f"{name}_narrow", each) for name, each in _charts(by_bias, known_biases, narrow=True)
    )
    conclusion = conclude(by_bias)
    if road:
        figures |= save_figures(out, (("road", each.figure()) for each in [road]))
        road.write_tables(out)
    record["summary"] = {
        "title": title,
        "finding": (conclusion.headline, conclusion.advice),
        "claims": claims,
    }
    record["summary"]["road"] = road.answers() if road else []
    write_page(
        out / "report.html",
        "report",
        title=title,
        record=record,
        captions=[
            gallery.captions(each) for each in gallery.photos.values() if results.task.name == "caption"
        ],
        results=results,
        conclusion=conclusion,
        cards=list(gallery.cards()),
        variant=variant,
        figures=figures,
        claims=claims,
        road=road,
        frames=frames.cards(results.classes, results.cam_box, results.task.classifies) if frames else None,
        metric_names={key: name for key, name in style.METRIC_NAMES.items() if key in results.metrics},
        **_FOR_TEMPLATE,
    )


def _charts(
    by_bias: Sequence[Results], known_biases: Sequence[str], narrow: bool = False
) -> Iterator[tuple[str, Figure]]:
    results = by_bias[0]
    yield "curves", charts.curves(results, narrow)
    if predicting := [variant for variant in results.variants if (variant, None, "bias_r2") in results]:
        yield "levels", charts.level_fit(results, predicting, narrow)
    if results.compared:
        yield "backbones", charts.backbones([results, *results.compared], narrow)
    if len(by_bias) > 1:
        yield "bias_table", bias_table.scores(by_bias, known_biases, narrow)


def _pictures(by_bias: Sequence[Results], gallery: Gallery) -> Iterator[tuple[str, Figure]]:
    results = by_bias[0]
    yield "cam_grid", gallery.grid(gallery.typical, [name for name in results.variants if name != MEAN_CAM])
    yield "contours", gallery.contours()
    if len(by_bias) > 1:
        yield "previews", bias_table.previews(results.photos[gallery.typical], [r.bias for r in by_bias])
