"""Many overlays on one page."""

from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont, ImageOps

_SIDE, _CAPTION, _GAP = 224, 38, 10
_COLUMNS, _PER_SHEET = 6, 60


class ContactSheets:
    """Writes contact_sheet.png and, for every further 60 pictures, contact_sheet_2.png and so on."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._written = folder, 0
        self._tiles: list[Image.Image] = []
        self._font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 13)

    def add(self, picture: Image.Image, name: str, verdict: str) -> None:
        tile = Image.new("RGB", (_SIDE, _SIDE + _CAPTION), "white")
        # A strip one pixel high would round to nothing.
        small = picture.resize(
            (max(picture.width, picture.height // 100), max(picture.height, picture.width // 100))
        )
        tile.paste(ImageOps.pad(small, (_SIDE, _SIDE), color="white", centering=(0.5, 1)))
        for row, (text, colour) in enumerate(((verdict, "black"), (name, "#586174"))):
            text = " ".join(text.encode(errors="replace").decode().split())[:80]
            while self._font.getlength(text) > _SIDE:
                text = text[: len(text) // 2 - 1] + "…" + text[len(text) // 2 + 1 :]
            ImageDraw.Draw(tile).text((0, _SIDE + 3 + 17 * row), text, colour, self._font)
        self._tiles.append(tile)
        if len(self._tiles) == _PER_SHEET:
            self.flush()

    def flush(self) -> None:
        if not self._tiles:
            return
        width, height = _SIDE + _GAP, _SIDE + _CAPTION + _GAP
        columns, rows = min(_COLUMNS, len(self._tiles)), -(-len(self._tiles) // _COLUMNS)
        sheet = Image.new("RGB", (columns * width + _GAP, rows * height + _GAP), "white")
        for index, tile in enumerate(self._tiles):
            sheet.paste(tile, (_GAP + index % _COLUMNS * width, _GAP + index // _COLUMNS * height))
        self._written += 1
        sheet.save(self._folder / f"contact_sheet{f'_{self._written}' if self._written > 1 else ''}.png")
        self._tiles = []
