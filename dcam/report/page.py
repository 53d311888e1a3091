"""report.html, and its figures as files."""

import base64
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from dcam.evaluation.checks import RANDOMISED_PHOTOS
from dcam.evaluation.intervals import RESAMPLES
from dcam.evaluation.results import Results
from dcam.report import bias_table, charts, style
from dcam.report.finding import finding, interval, lead
from dcam.report.pictures import Gallery
from dcam.storage import staged, write_text
from dcam.training.plan import Plan
from dcam.training.variants import MEAN_CAM


def write_report(out: Path, plan: Plan, by_bias: Sequence[Results], record: dict[str, Any]) -> None:
    """The page follows the first bias, and gives any others a table."""
    results = by_bias[0]
    variant, baseline = lead(results)
    with style.paper_style():
        figures = {name: _save(figure, out / "figures" / name) for name, figure in _figures(plan, by_bias)}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("report.html.jinja").render(
        plan=plan,
        record=record,
        results=results,
        finding=finding(results),
        variant=variant,
        baseline=baseline,
        figures=figures,
        claims=[(claim.text, *claim.judge(results)) for claim in plan.claims],
        metric_names=style.METRIC_NAMES,
        check_names=style.CHECK_NAMES,
        randomised_photos=RANDOMISED_PHOTOS,
        interval=interval,
        resamples=RESAMPLES,
    )
    write_text(out / "report.html", page)


def _figures(plan: Plan, by_bias: Sequence[Results]) -> Iterator[tuple[str, Figure]]:
    results = by_bias[0]
    gallery = Gallery(plan, results, *lead(results))
    models = [variant for variant in results.variants if variant != MEAN_CAM]
    yield "curves", charts.curves(results)
    yield "cam_grid", gallery.grid(gallery.at(0.5), models)
    yield "contours", gallery.contours([gallery.at(quantile) for quantile in (0.1, 0.3, 0.5, 0.7, 0.9)])
    if predicting := [variant for variant in models if (variant, None, "bias_r2") in results]:
        yield "levels", charts.level_fit(results, predicting)
    if len(by_bias) > 1:
        yield "bias_table", bias_table.scores(by_bias, plan.known_biases or [])
        yield "previews", bias_table.previews(plan.parts["test"][gallery.at(0.5)], plan.bias.components)


def _save(figure: Figure, stem: Path) -> str:
    """Writes a PDF and a 300 dpi PNG, and returns a smaller copy for the page as a data URL."""
    with staged(stem.with_suffix(".png")) as draft:
        figure.savefig(draft, format="png", dpi=300, pil_kwargs={"compress_level": 2})
    figure.set_layout_engine("none")  # Keeps the layout just found.
    with staged(stem.with_suffix(".pdf")) as draft:
        figure.savefig(draft, format="pdf", dpi=200, metadata={"CreationDate": None})
    buffer = io.BytesIO()
    with Image.open(stem.with_suffix(".png")) as image:
        image.convert("RGB").reduce(2).save(buffer, "JPEG", quality=90, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
