"""The kinds of question, and the server's check of each answer."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from .stimulus_set import GRID

MAX_TEXT = 2000
Form = Mapping[str, Sequence[str]]


class UnansweredError(ValueError):
    """The message is for the participant."""


@dataclasses.dataclass(frozen=True)
class Question:
    kind: str
    """`choice`, `scale`, `stars`, `cells`, `points` or `text`."""
    name: str
    text: str
    options: Sequence[Any] = ()
    ends: tuple[str, str] = ("", "")
    picture: int | None = None
    """Which of its page's pictures it is about."""
    optional: bool = False

    def read(self, form: Form) -> Any:
        values = form.get(self.name, ())
        if self.kind == "text":
            text = "".join(values).replace("\r\n", "\n").replace("\0", "").strip()
            if len(text) > MAX_TEXT or not (text or self.optional):
                raise UnansweredError(f"Please write a few words, and at most {MAX_TEXT:,} characters.")
            return text
        if self.kind == "cells":
            if not 0 < len(set(values)) < GRID**2 or not set(values) <= set(map(str, range(GRID**2))):
                raise UnansweredError("Please select at least one square, but not all of them.")
            return sorted(set(map(int, values)))
        if self.kind == "points":
            points = [int(value or 0) if re.fullmatch("[0-9]{0,3}", value) else -1 for value in values]
            if len(points) != len(self.options) or min(points) < 0 or sum(points) != 100:
                raise UnansweredError("Please give whole numbers that add up to 100.")
            return dict(zip(self.options, points, strict=True))
        # A choice is sent as its position, so that no label's own text has to survive the trip.
        codes = {str(i if self.kind == "choice" else option): option for i, option in enumerate(self.options)}
        if len(values) != 1 or values[0] not in codes:
            raise UnansweredError("Please choose one.")
        return codes[values[0]]
