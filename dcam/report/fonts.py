"""A font for text that the default one cannot draw, such as a class named in Chinese."""

import functools
from pathlib import Path

import matplotlib
from matplotlib import font_manager, ft2font

DEFAULT = str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))


def drawable(text: str) -> tuple[str, str]:
    """The file of an installed font that has all of `text`, and the text.

    If there is none, the characters that the default font lacks are spelt as their numbers, so that two
    names never come out as the same empty boxes.
    """
    characters = frozenset(text) - {"\n"}
    if font := DEFAULT if _has(DEFAULT, characters) else _installed_with(characters):
        return font, text
    return DEFAULT, "".join(
        c if c == "\n" or _has(DEFAULT, frozenset(c)) else f"<U+{ord(c):04X}>" for c in text
    )


@functools.cache
def _installed_with(characters: frozenset[str]) -> str | None:
    return next((file for file in _installed() if _has(file, characters)), None)


@functools.cache
def _installed() -> list[str]:
    """Upright sans-serif faces come first. The list is made afresh, since Matplotlib's own may be old."""

    def strangeness(file: str) -> tuple[bool, bool, str]:
        name = Path(file).name.lower()
        return any(word in name for word in ("bold", "italic", "oblique", "thin")), "sans" not in name, name

    # That font "has" every character, as the same box for a whole script.
    return sorted(
        (f for f in font_manager.findSystemFonts() if "lastresort" not in f.lower()), key=strangeness
    )


def _has(file: str, characters: frozenset[str]) -> bool:
    font = _opened(file)
    return font is not None and all(font.get_char_index(ord(character)) for character in characters)


@functools.lru_cache(maxsize=64)
def _opened(file: str) -> ft2font.FT2Font | None:
    """None for a damaged font, or one of bitmaps alone, which cannot be drawn at any size."""
    try:
        font = ft2font.FT2Font(file)
    except (RuntimeError, OSError):
        return None
    return font if font.scalable else None
