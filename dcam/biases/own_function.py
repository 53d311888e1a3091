"""A user's own bias."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dcam.biases.bias import SimulatedBias
from dcam.errors import DcamError
from dcam.io.digest import digest

Degrade = Callable[[np.ndarray, float], Any]


def name_of(function: Degrade) -> str:
    return getattr(function, "__name__", "own").strip("<>")


class OwnFunction(SimulatedBias):
    """`function(image, level)`. A model stores its name and never the function, so no file brings code."""

    symbol = "level"
    limits = (-1e9, 1e9)
    is_opaque = True

    def __init__(self, function: Degrade, levels: Sequence[float] | None) -> None:
        self._function, self.name = function, name_of(function)
        self.axis_label = f"{self.name} level"
        if levels is None:
            raise DcamError(f"bias {self.name} is your own function, so it needs levels")
        super().__init__(levels)
        probe = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
        self._fingerprint = digest(*(self.apply(probe, level) for level in self.levels))

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        result = np.asarray(self._function(image, level))
        if result.shape != image.shape or result.dtype.kind not in "uif" or not np.isfinite(result).all():
            raise DcamError(
                f"bias {self.name} must return finite numbers in the image's shape, {image.shape}; "
                f"at level {level:g} it returned {result.dtype} with shape {result.shape}"
            )
        return result

    def config(self) -> dict[str, Any]:
        return {**super().config(), "function_fingerprint": self._fingerprint}
