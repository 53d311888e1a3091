"""What every export format starts from, and the interface of a format."""

import abc
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np

from dcam.models.model_folder import Card
from dcam.models.network import Network

Runner = Callable[[np.ndarray], dict[str, np.ndarray]]
"""From one (1, H, W, 3) float32 photo in 0-255, at the model's size, to an export's outputs by name."""


@dataclasses.dataclass(frozen=True)
class Deployable:
    """A model, and what its weights do not tell."""

    network: Network
    card: Card
    model: keras.Model
    """The assembled network."""

    def keeping(self, level_head: bool) -> "Deployable":
        if level_head or "bias_level" not in self.model.output_names:
            return self
        return dataclasses.replace(self, model=self.network.assemble(with_level=False))

    @property
    def names(self) -> dict[str, Any]:
        """The content of classes.json."""
        return {"classes": self.card.classes, "biases": [bias["name"] for bias in self.card.bias_components]}


class Format(abc.ABC):
    """A subclass is a dataclass, whose fields are the options that it takes."""

    name: ClassVar[str]
    takes_captioners: ClassVar[bool] = False

    @abc.abstractmethod
    def export(self, model: Deployable, folder: Path) -> Path:
        """Writes the model, checks it in its own runtime, and returns its path."""
