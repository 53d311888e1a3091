"""Several biases for one model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dcam.biases.bias import Bias, SimulatedBias
from dcam.data.images import decode

if TYPE_CHECKING:
    from dcam.data.dataset import Photos
    from dcam.data.example import Example


class Mixture(Bias):
    """A level is a row with one number for each bias. A drawn photo has one bias, and 0 for the others."""

    name = "mixture"
    is_ideal = True

    def __init__(self, biases: Sequence[SimulatedBias]) -> None:
        self._biases = biases
        self.is_opaque = any(bias.is_opaque for bias in biases)

    @property
    def components(self) -> Sequence[Bias]:
        return self._biases

    @property
    def span(self) -> tuple[Any, Any]:
        return [bias.span[0] for bias in self._biases], [bias.span[1] for bias in self._biases]

    def draw_levels(self, photos: "Photos", rng: np.random.Generator) -> np.ndarray:
        levels = np.stack([bias.draw_levels(photos, rng) for bias in self._biases], axis=1)
        return (
            levels * np.eye(len(self._biases), dtype=bool)[rng.permutation(len(photos)) % len(self._biases)]
        )

    def render(self, example: "Example", level: np.ndarray) -> np.ndarray:
        image = decode(example.image)
        for bias, own_level in zip(self._biases, level, strict=True):
            image = bias.apply(image, own_level)
        return image

    def config(self) -> dict[str, Any]:
        return {"name": self.name, "biases": [bias.config() for bias in self._biases]}
