"""Many overlays on one page."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.font_manager import FontProperties
from PIL import Image, ImageOps

from dcam.cams.overlay import OverlayStyle
from dcam.data.feeding import Box
from dcam.data.photo_arrays import rounded
from dcam.report.fonts import families, legible

_SIDE, _CAPTION, _GAP = 224, 38, 10
_COLUMNS, _PER_SHEET = 6, 60


class ContactSheets:
    """Writes STEM.png and, for every further 60 tiles, STEM_2.png and so on."""

    def __init__(self, folder: Path, stem: str = "contact_sheet") -> None:
        self._folder, self._stem, self._written = folder, stem, 0
        self._tiles: list[Image.Image] = []

    def add(self, picture: Image.Image) -> None:
        self._tiles.append(picture)
        if len(self._tiles) == _PER_SHEET:
            self.flush()

    def flush(self) -> None:
        if self._tiles:
            self._written += 1
            suffix = f"_{self._written}" if self._written > 1 else ""
            sheet(self._tiles).save(self._folder / f"{self._stem}{suffix}.png")
            self._tiles = []


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """A copy of every nth pixel, with enough left for a tile. It takes no time, however large the photo."""
    step = max(1, max(pixels.shape[:2]) // (2 * _SIDE))
    return np.array(rounded(pixels[::step, ::step]))


def word_sheet(
    pixels: np.ndarray, words: list[str], cams: np.ndarray, box: Box, style: OverlayStyle
) -> Image.Image:
    """One photo, with a map for each word of its caption."""
    small = thumbnail(pixels)
    return sheet([tile(style.draw(small, cam, box), word) for word, cam in zip(words, cams, strict=False)])


def tile(pixels: np.ndarray, verdict: str, name: str = "") -> Image.Image:
    """A small picture above two lines of text."""
    picture, result = Image.fromarray(pixels), Image.new("RGB", (_SIDE, _SIDE + _CAPTION), "white")
    # A strip one pixel high would round to nothing.
    small = picture.resize(
        (max(picture.width, picture.height // 100), max(picture.height, picture.width // 100))
    )
    result.paste(ImageOps.pad(small, (_SIDE, _SIDE), color="white", centering=(0.5, 1)))
    result.paste(text := lines_of_text((verdict, name), _SIDE, 13), (0, _SIDE), text)
    return result


def lines_of_text(lines: Sequence[str], width: int, size: int) -> Image.Image:
    """A black line and then grey ones, on nothing. A line that is too long loses its middle."""
    pitch, font = round(1.3 * size), FontProperties(families(), size=size)
    canvas = RendererAgg(width, pitch * len(lines) + size // 3, dpi=72)
    for row, text in enumerate(lines):
        text = legible(" ".join(text.encode(errors="replace").decode().split())[:80])
        while canvas.get_text_width_height_descent(text, font, ismath=False)[0] > width:
            text = text[: len(text) // 2 - 1] + "…" + text[len(text) // 2 + 1 :]
        (pen := canvas.new_gc()).set_foreground("#586174" if row else "black")
        canvas.draw_text(pen, 0, pitch * (row + 1) - 1, text, font, angle=0)
    return Image.fromarray(np.array(canvas.buffer_rgba()))


def sheet(tiles: Sequence[Image.Image]) -> Image.Image:
    width, height = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    columns, rows = min(_COLUMNS, len(tiles)), -(-len(tiles) // _COLUMNS)
    page = Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), "white")
    for index, each in enumerate(tiles):
        page.paste(each, (_GAP + index % _COLUMNS * width, _GAP + index // _COLUMNS * height))
    return page
