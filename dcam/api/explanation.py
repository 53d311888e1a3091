"""What a model says of some images."""

import dataclasses
import io
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from dcam.cams.overlay import USUAL_STYLE
from dcam.data.feeding import WHOLE, Box
from dcam.errors import some
from dcam.models.trust import warning_for
from dcam.report.contact_sheet import sheet, tile

MOST_SHOWN = 12


@dataclasses.dataclass(frozen=True)
class Explanation:
    """What a model says of N images. In a notebook it shows the first twelve, with their maps."""

    # The pictures have a slot of their own, so that `vars`, `asdict` and a pickle hold the results alone.
    __slots__ = ("__dict__", "__weakref__", "_shown")

    probabilities: np.ndarray
    """(N, classes) float32."""
    cams: np.ndarray
    """(N, h, w) float32 in [0, 1]. Each covers the part of its image that the model's `cam_box` gives."""
    bias_levels: np.ndarray | None
    """(N,) float32 in the bias's own units; (N, biases) for a mixture; None if the model predicts none."""
    trust: np.ndarray | None = dataclasses.field(default=None, kw_only=True)
    """(N,) in 0-1. Do not rely on an answer below 0.5. None unless `dcam train` made the model."""

    def warning(self, index: int) -> str:
        """Why an image's answer should not be relied on. It is empty if nothing speaks against it."""
        return warning_for(None if self.trust is None else self.trust[index])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def showing(
        self,
        thumbnails: Sequence[np.ndarray],
        names: Sequence[str],
        mapped: Sequence[str],
        box: Callable[[], Box],
    ) -> Self:
        """Keeps thumbnails of the images to show, the class names, and what each map is of.

        Finding the `box` takes a pass through the model, so that waits until the pictures are wanted.
        """
        object.__setattr__(self, "_shown", (thumbnails, names, mapped, box))
        return self

    @property
    def answers(self) -> list[Any]:
        """What `explain` maps for each image unless it is told otherwise, in the form that it takes."""
        return self.probabilities.argmax(axis=1).tolist()

    def name(self, answer: Any, names: Sequence[str]) -> str:
        return names[answer]

    def describe(self, answer: Any, scores: np.ndarray, names: Sequence[str]) -> str:
        """An answer in a few words. `scores` are like a row of `probabilities`."""
        return f"{names[answer]} {scores[answer]:.0%}"

    def said(self, index: int, names: Sequence[str]) -> str:
        return self.describe(self.answers[index], self.probabilities[index], names)

    def verdict(self, index: int, names: Sequence[str]) -> tuple[str, float]:
        """An image's most probable class, and its probability."""
        answer = self.answers[index]
        return names[answer], float(self.probabilities[index, answer])

    def columns(self, index: int, names: Sequence[str]) -> dict[str, Any]:
        """An image's answer, as explanations.csv has it."""
        return dict(zip(("label", "probability"), self.verdict(index, names), strict=True))

    def _repr_png_(self) -> bytes | None:
        images, names, mapped, box = getattr(self, "_shown", ([], [], [], lambda: WHOLE))
        tiles, buffer = [], io.BytesIO()
        for index, image in enumerate(images):
            picture = USUAL_STYLE.draw(image, self.cams[index], box())
            below = f"map of {mapped[index] or self.name(self.answers[index], names)}"
            tiles.append(
                tile(
                    picture, self.said(index, names), "Do not rely on this" if self.warning(index) else below
                )
            )
        if not tiles:
            return None
        sheet(tiles).save(buffer, "PNG")
        return buffer.getvalue()


@dataclasses.dataclass(frozen=True)
class CaptionExplanation(Explanation):
    """What a captioner says of N images. `probabilities` is (N, steps): of each word, the end, then 0."""

    captions: list[str]
    words: list[list[str]]
    """The words of the caption that is mapped."""
    word_cams: np.ndarray
    """(N, steps, h, w): a map for each of those words, then zeros."""

    @property
    def answers(self) -> list[Any]:
        return [caption or "unknown" for caption in self.captions]

    def name(self, answer: Any, names: Sequence[str]) -> str:
        return answer

    def describe(self, answer: Any, scores: np.ndarray, names: Sequence[str]) -> str:
        return answer

    def verdict(self, index: int, names: Sequence[str]) -> tuple[str, float]:
        """An image's caption, and the probability of the whole of it."""
        steps = self.probabilities[index]
        return self.captions[index], float(steps[steps > 0].prod())


@dataclasses.dataclass(frozen=True)
class ValueExplanation(Explanation):
    """What a regression model says of N images. Each map shows what raises a value: by default, the first."""

    @property
    def values(self) -> np.ndarray:
        """(N, values) float32. They take the place of the probabilities."""
        return self.probabilities

    @property
    def answers(self) -> list[Any]:
        return [0] * len(self.values)

    def describe(self, answer: Any, scores: np.ndarray, names: Sequence[str]) -> str:
        return some((f"{name} = {value:.4g}" for name, value in zip(names, scores, strict=True)), 4)

    def columns(self, index: int, names: Sequence[str]) -> dict[str, Any]:
        headings = [f"value_{name}" for name in names] if len(names) > 1 else ["value"]
        return dict(zip(headings, self.values[index].tolist(), strict=True))
