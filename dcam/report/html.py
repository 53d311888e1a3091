"""What all reports share: one self-contained page, and its figures as files."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

from dcam.io.files import write_text
from dcam.io.storage import staged
from dcam.report import fonts
from dcam.report.style import paper_style


def write_page(path: Path, template: str, beside: Path | None = None, **values: Any) -> None:
    """The template lies in this folder, or in `beside`."""
    loader = jinja2.FileSystemLoader([*filter(None, [beside]), Path(__file__).parent])
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    write_text(path, templates.get_template(f"{template}.html.jinja").render(**values))


def save_figures(out: Path, figures: Iterable[tuple[str, Figure]]) -> dict[str, str]:
    """Writes each as a PDF and a 300 dpi PNG, and returns smaller copies for the page.

    They should come from a generator, so that they are drawn in the reports' style.
    """
    with paper_style():
        return {name: _save(figure, out / "figures" / name) for name, figure in figures}


def for_page(figures: Iterable[tuple[str, Figure]]) -> dict[str, str]:
    """As `save_figures`, for figures that only the page shows."""
    addresses = {}
    with paper_style():
        for name, figure in figures:
            _make_legible(figure)
            figure.savefig(buffer := io.BytesIO(), format="png", dpi=190, pil_kwargs={"compress_level": 0})
            addresses[name] = picture_url(Image.open(buffer))
    return addresses


def _make_legible(figure: Figure) -> None:
    for text in figure.findobj(Text):
        text.set(text=fonts.legible(text.get_text()), fontfamily=fonts.families())


def _save(figure: Figure, stem: Path) -> str:
    _make_legible(figure)
    with staged(stem.with_suffix(".png")) as draft:
        figure.savefig(draft, format="png", dpi=300, pil_kwargs={"compress_level": 2})
    figure.set_layout_engine("none")  # Keeps the layout just found.
    with staged(stem.with_suffix(".pdf")) as draft:
        figure.savefig(draft, format="pdf", dpi=200, metadata={"CreationDate": None})
    return data_url(stem.with_suffix(".png"))


def data_url(file: Path) -> str:
    """A saved figure at half its size."""
    with Image.open(file) as image:
        return picture_url(image.convert("RGB").reduce(2))


def picture_url(image: Image.Image) -> str:
    image.convert("RGB").save(buffer := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
