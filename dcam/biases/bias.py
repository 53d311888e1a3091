"""The interface of every bias."""

import abc
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dcam.data.images import decode
from dcam.data.photo_arrays import rounded
from dcam.errors import DcamError

if TYPE_CHECKING:
    from dcam.data.dataset import Photos
    from dcam.data.example import Example


class Bias(abc.ABC):
    """A way to get a photo at a level. Level 0, where there is one, is the clean photo."""

    name: str
    axis_label: str
    symbol: str
    levels: tuple[float, ...]
    """The levels that are evaluated, in rising order. Training draws from the range that they span."""
    is_continuous = True
    """Whether levels between those exist, so that there is one to predict."""
    is_opaque = False
    """Whether it can change without a change to `config`, as a user's own function can."""
    has_clean_photos = True
    is_ideal = False
    """Whether its photos are computed, and lack the noise and compression that a camera would add."""
    frames: Sequence[np.ndarray] = ()
    """Real photos that have this fault at level 1, at the model's size. They have no clean partners."""
    repair: str | None = None
    """What `restore` does, in words; None if the bias has no classical repair."""

    @abc.abstractmethod
    def render(self, example: "Example", level: Any) -> np.ndarray:
        """The uint8 photo at its stored size."""

    def restore(self, image: np.ndarray, level: float) -> np.ndarray:
        """Undoes as much of the bias as a classical method can. Both photos are on the scale 0-255."""
        raise NotImplementedError

    @property
    def components(self) -> Sequence["Bias"]:
        """The biases with a level of their own: several for a mixture."""
        return [self]

    @property
    def span(self) -> tuple[Any, Any]:
        return self.levels[0], self.levels[-1]

    @property
    def strongest(self) -> float:
        return max(self.levels, key=abs)

    @property
    def sides(self) -> dict[str, list[float]]:
        """Of a bias that runs both ways from 0, each way's name and levels."""
        return {}

    def few_levels(self, count: int) -> list[float]:
        """Where single-bias models are trained when there is time for only `count`; 0 means all."""
        biased = [level for level in self.levels if level]
        if not 0 < count < len(biased):
            return biased
        if biased[0] < 0:  # The extremes come first.
            return sorted(sorted(biased, key=abs, reverse=True)[:count])
        return [biased[len(biased) * step // count - 1] for step in range(1, count + 1)]

    def draw_levels(self, photos: "Photos", rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(*self.span, len(photos)).astype(np.float32)

    def describe(self, level: float) -> str:
        return f"{self.symbol} = {level:g}"

    def tick(self, level: float) -> str:
        """A level on an axis, or above a column, that has the `axis_label`."""
        return f"{level:g}"

    def config(self) -> dict[str, Any]:
        return {"name": self.name, "levels": list(self.levels)}


class AdjustableBias(Bias):
    """A bias whose levels the user may choose."""

    limits: tuple[float, float]

    def __init__(self, levels: Sequence[float] | None = None) -> None:
        if levels is not None:
            low, high = self.limits
            if not any(levels) or not all(low <= level <= high for level in levels):
                raise DcamError(
                    f"levels of {self.name} must lie from {low:g} to {high:g}, and not all be 0; "
                    f"received {list(levels)}"
                )
            self.levels = tuple(sorted({0.0, *map(float, levels)}))


class SimulatedBias(AdjustableBias):
    """A bias computed from the clean photo, before any resize."""

    is_ideal = True

    @abc.abstractmethod
    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        """Takes and returns float32 RGB on the scale 0-255. The level is never 0."""

    def degrade_8_bits(self, image: np.ndarray, level: float) -> np.ndarray:
        """The same from uint8 to uint8. A subclass may take a shortcut, since training waits for this."""
        return rounded(self.degrade(image.astype(np.float32), level))

    def apply(self, image: np.ndarray, level: float) -> np.ndarray:
        """Rounds as a camera would, since faint detail in unrounded values is not there in real photos."""
        if not level:
            return image
        return self.degrade_8_bits(rounded(image), float(level))

    def render(self, example: "Example", level: float) -> np.ndarray:
        return self.apply(decode(example.image), level)


def photo_rng(image: np.ndarray, level: float = 0.0) -> np.random.Generator:
    """Chance that depends on the photo alone, so that every model, thread and rerun sees the same picture."""
    step = max(1, min(image.shape[:2]) // 32)  # A thousand pixels tell photos apart.
    sample = image[::step, ::step].astype(np.float32)
    return np.random.default_rng([zlib.crc32(sample.tobytes()), zlib.crc32(np.float32(level).tobytes())])


def in_pixels(image: np.ndarray, thousandths: float) -> float:
    """Lengths are in thousandths of the longer side, so that a level looks the same at any resolution."""
    return thousandths * max(image.shape[:2]) / 1000
