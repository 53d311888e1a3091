"""What every export format starts from, and the interface of a format."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np

from dcam.models.model_folder import Card
from dcam.models.network import Network
from dcam.models.trust import WARNING, with_trust

Runner = Callable[[np.ndarray, Path | None], dict[str, np.ndarray]]
"""Feeds an export one uint8 RGB photo of any size, or its file, as the manual says. Returns its outputs."""


@dataclasses.dataclass(frozen=True)
class Deployable:
    """A model, and what its weights do not tell."""

    network: Network
    card: Card
    model: keras.Model
    """The assembled network, with its trust."""
    photos: Sequence[Path] = ()
    """The user's own, on which the export must answer as the model does."""

    def keeping(self, level_head: bool) -> "Deployable":
        if level_head or "bias_level" not in self.model.output_names:
            return self
        return dataclasses.replace(
            self, model=with_trust(self.network.assemble(with_level=False), self.card.trust)
        )

    @property
    def names(self) -> dict[str, Any]:
        """The content of classes.json."""
        card = self.card
        names: dict = {"classes": card.classes, "biases": [bias["name"] for bias in card.bias_components]}
        names |= {"warning": WARNING} if card.trust else {}
        return names | {"method": card.method, "layer": card.layer, "size": self.network.image_size}

    def pixels(self, photo: np.ndarray) -> np.ndarray:
        """A batch of one photo, as the network takes it."""
        return self.card.feeding.pixels(photo, self.network.image_size)[None]


class Format(abc.ABC):
    """A subclass is a dataclass, whose fields are the options that it takes."""

    name: ClassVar[str]
    takes_captioners: ClassVar[bool] = False

    @abc.abstractmethod
    def export(self, model: Deployable, folder: Path) -> Path:
        """Writes the model, checks it in its own runtime, and returns its path."""
