"""Many overlays on one page."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from dcam.models.grid import Box
from dcam.report.fonts import drawable
from dcam.report.style import overlay

_SIDE, _CAPTION, _GAP = 224, 38, 10
_COLUMNS, _PER_SHEET = 6, 60


class ContactSheets:
    """Writes contact_sheet.png and, for every further 60 pictures, contact_sheet_2.png and so on."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._written = folder, 0
        self._tiles: list[Image.Image] = []

    def add(self, picture: Image.Image, name: str, verdict: str) -> None:
        self._tiles.append(self._tile(picture, name, verdict))
        if len(self._tiles) == _PER_SHEET:
            self.flush()

    def of_words(self, pixels: np.ndarray, words: list[str], cams: np.ndarray, box: Box) -> Image.Image:
        """A sheet of its own for one photo, with a map for each word of its caption."""
        (small := Image.fromarray(pixels)).thumbnail((_SIDE, _SIDE))
        pictures = (Image.fromarray(overlay(np.asarray(small), cam, box)) for cam in cams)
        return _sheet([self._tile(picture, "", word) for word, picture in zip(words, pictures, strict=False)])

    def _tile(self, picture: Image.Image, name: str, verdict: str) -> Image.Image:
        tile = Image.new("RGB", (_SIDE, _SIDE + _CAPTION), "white")
        # A strip one pixel high would round to nothing.
        small = picture.resize(
            (max(picture.width, picture.height // 100), max(picture.height, picture.width // 100))
        )
        tile.paste(ImageOps.pad(small, (_SIDE, _SIDE), color="white", centering=(0.5, 1)))
        for row, (text, colour) in enumerate(((verdict, "black"), (name, "#586174"))):
            file, text = drawable(" ".join(text.encode(errors="replace").decode().split())[:80])
            font = ImageFont.truetype(file, 13)
            while font.getlength(text) > _SIDE:
                text = text[: len(text) // 2 - 1] + "…" + text[len(text) // 2 + 1 :]
            ImageDraw.Draw(tile).text((0, _SIDE + 16 + 17 * row), text, colour, font, anchor="ls")
        return tile

    def flush(self) -> None:
        if self._tiles:
            self._written += 1
            suffix = f"_{self._written}" if self._written > 1 else ""
            _sheet(self._tiles).save(self._folder / f"contact_sheet{suffix}.png")
            self._tiles = []


def _sheet(tiles: list[Image.Image]) -> Image.Image:
    width, height = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
    columns, rows = min(_COLUMNS, len(tiles)), -(-len(tiles) // _COLUMNS)
    sheet = Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (_GAP + index % _COLUMNS * width, _GAP + index // _COLUMNS * height))
    return sheet
