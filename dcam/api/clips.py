"""Explaining a clip: each frame's own answer, and a video in which what is drawn does not flicker."""

import collections
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from dcam.api.debiased_model import DebiasedModel
from dcam.api.explanation import Explanation
from dcam.cams.overlay import OverlayStyle
from dcam.data.video import Frame
from dcam.io.parallel import behind
from dcam.models.trust import LEAST_TRUSTED
from dcam.report.video import shown_size, video_writer

Explain = Callable[[list[np.ndarray], Any], Explanation]
"""Takes images, and the class of all or of each; None for the predicted."""
BATCH_SIZE, BATCH_PIXELS = 8, 10_000_000
"""Pictures are held at full size for their overlays, so a batch ends at either limit."""
# Over about so many seconds, the answers and the map are averaged. A map must keep up with what moves.
_ANSWER_MEMORY, _MAP_MEMORY = 0.5, 0.1
# A label stays for about this many seconds at least, and gives way only to one with so many times its votes.
_LEAST_STAY, _CLEAR_LEAD = 1.0, 1.5
_TEXT_STAY = 0.25  # Figures that change more often cannot be read.


class _Average:
    """An exponential moving average over time, whatever the gaps between its values."""

    def __init__(self, memory: float) -> None:
        self._memory, self._seconds, self._value = memory, -math.inf, 0.0

    def add(self, value: Any, seconds: float) -> Any:
        kept = math.exp((self._seconds - seconds) / self._memory)
        self._value, self._seconds = kept * self._value + (1 - kept) * value, seconds
        return self._value


class SteadyAnswer:
    """Follows the frames' own answers, without their jumps to and fro."""

    def __init__(self) -> None:
        self.answer: Any = None
        self._votes, self._seconds, self._since = collections.Counter[Any](), 0.0, -math.inf

    def add(self, answer: Any, seconds: float) -> Any:
        kept = math.exp((self._seconds - seconds) / _ANSWER_MEMORY)
        votes: Any = {each: kept * count for each, count in self._votes.items() if count > 1e-3}
        self._votes, self._seconds = collections.Counter(votes) + collections.Counter([answer]), seconds
        best, count = self._votes.most_common(1)[0]
        if seconds - self._since >= _LEAST_STAY and count > _CLEAR_LEAD * self._votes[self.answer]:
            self.answer, self._since = best, seconds
        return self.answer


class Batch(NamedTuple):
    frames: Sequence[Frame]
    result: Explanation
    """Its maps are of `mapped`, and all else is each frame's own."""
    mapped: Sequence[Any]


def explain_clip(
    model: DebiasedModel,
    explain: Explain,
    frames: Iterator[Frame],
    out: Path,
    label: str | None,
    style: OverlayStyle,
) -> Iterator[Batch]:
    """Writes the video as the batches are taken."""
    first, steady = next(frames), SteadyAnswer()
    size, frames = shown_size(first.pixels), itertools.chain([first], frames)
    count = int(np.clip(3 * BATCH_PIXELS // first.pixels.size, 1, BATCH_SIZE))
    with video_writer(out, size) as write, behind() as in_background:
        draw, reached = _Drawing(model, write, size, style, label), -math.inf
        while batch := list(itertools.islice(frames, count)):
            images, asked = [frame.pixels for frame in batch], steady.answer
            result = explain(images, label or asked)
            shown = [steady.add(own, frame.seconds) for own, frame in zip(result.answers, batch, strict=True)]
            # Mapping a new label takes a second pass, so it waits for the next batch if that begins soon.
            if batch[-1].seconds - reached < _ANSWER_MEMORY:
                shown = [asked] * len(batch)
            elif not label and shown != [asked] * len(batch):
                result = explain(images, shown)
            reached = batch[-1].seconds
            in_background(draw, batch, result, shown)
            yield Batch(batch, result, [label or result.name(each, model.classes) for each in shown])


class _Drawing:
    def __init__(
        self,
        model: DebiasedModel,
        write: Callable,
        size: tuple[int, int],
        style: OverlayStyle,
        label: str | None,
    ) -> None:
        self._model, self._write, self._size, self._style, self._label = model, write, size, style, label
        self._cam, self._scores, self._trust = map(_Average, (_MAP_MEMORY, _ANSWER_MEMORY, _ANSWER_MEMORY))
        self._text, self._is_doubted, self._due, self._answer = "", False, 0.0, None

    def __call__(self, frames: Sequence[Frame], result: Explanation, shown: Sequence[Any]) -> None:
        for index, ((_, seconds, pixels), answer) in enumerate(zip(frames, shown, strict=True)):
            scores = self._scores.add(result.probabilities[index], seconds)
            trust = None if result.trust is None else self._trust.add(result.trust[index], seconds)
            if seconds >= self._due or answer != self._answer:
                self._due, self._answer = seconds + _TEXT_STAY, answer
                self._is_doubted = trust is not None and trust < LEAST_TRUSTED
                self._text = result.describe(answer, scores, self._model.classes)
                self._text += f", map of {self._label}" if self._label else ""
                self._text += "" if trust is None else f" · trust {trust:.2f}"
                self._text += ": do not rely on this" if self._is_doubted else ""
            cam, box = self._cam.add(result.cams[index], seconds), self._model.cam_box_in(pixels)
            if pixels.shape[1::-1] != self._size:
                pixels = cv2.resize(pixels, self._size, interpolation=cv2.INTER_AREA)
            self._write(self._style.draw(pixels, cam, box), seconds, self._text, self._is_doubted)
