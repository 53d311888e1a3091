"""Fonts for text that the default one cannot draw, such as a class named in Chinese."""

import functools
import re

from matplotlib import font_manager

_FOR_OTHER_SCRIPTS = (
    "Noto Sans (CJK (JP|SC)|Bengali|Devanagari|Tamil|Telugu|Thai)|WenQuanYi.*|Droid Sans Fallback|"
    "PingFang SC|Arial Unicode MS"
)


@functools.cache
def families() -> list[str]:
    """Matplotlib draws each character in the first of these that has it."""
    installed = sorted(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in installed if re.fullmatch(_FOR_OTHER_SCRIPTS, name))]


def legible(text: str) -> str:
    """A character that no font has is spelt as its number, so that two names never look the same."""
    if text.isascii():
        return text
    fonts = [font_manager.get_font(font_manager.findfont(name)) for name in families()]
    return "".join(
        c if c.isascii() or any(font.get_char_index(ord(c)) for font in fonts) else f"<U+{ord(c):04X}>"
        for c in text
    )
