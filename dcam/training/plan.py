"""All that a run needs, settled before it starts."""

import dataclasses
import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from dcam.biases import Bias
from dcam.data.dataset import Dataset, Photos
from dcam.evaluation.claims import Claim
from dcam.models.network import Weights
from dcam.training.identity import photos_fingerprint
from dcam.training.settings import MEANS, DeepSettings, Settings
from dcam.training.subjects import Subject
from dcam.training.variants import VARIANTS, Job, jobs_for


class Teacher(enum.Enum):
    """Where the Unbiased-CAMs come from."""

    TRAINED = "trained on the clean photos"
    GIVEN = "the given model"
    SELF = "the model itself"
    STORED = "stored in the bundle"


@dataclasses.dataclass
class Plan:
    command: str
    title: str
    dataset: Dataset
    parts: dict[str, Photos]
    subject: Subject
    bias: Bias
    preset: str
    settings: Settings
    deep: DeepSettings | None = None
    """The settings of the deep variants, if there are any."""
    teacher: Teacher = Teacher.TRAINED
    variants: tuple[str, ...] = ()
    """The variants to train."""
    seeds: int = 1
    single_model: bool = False
    """Save the one trained variant as `model/`, rather than every model under `models/`."""
    trained: dict[str, Weights] = dataclasses.field(default_factory=dict)
    """Models that are only evaluated, by variant."""
    mean_cam: np.ndarray | None = None
    """The floor, where there are no training photos to take it from."""
    known_biases: list[str] | None = None
    """The biases that the models were trained for, where they need not be the ones tested."""
    claims: tuple[Claim, ...] = ()
    notes: list[str] = dataclasses.field(default_factory=list)
    """What the reader of the results must know, such as a substitution."""
    compared: tuple[Callable[[], "Plan"], ...] = ()
    """Each makes the same plan for another backbone. They are made in turn, to hold one in memory."""
    road_photos: int = 0
    """How many test photos the ROAD test takes; 0 leaves it out."""

    @property
    def jobs(self) -> list[Job]:
        single_levels = 1 if self.single_model else self.settings.single_levels
        return jobs_for(self.variants, self.bias.components[0].few_levels(single_levels))

    @property
    def recipe(self) -> str:
        """That of the variants which are trained or tested; `none` if only a plain model is."""
        recipes = {VARIANTS[name].recipe for name in (*self.variants, *self.trained) if name in VARIANTS}
        return "deep" if self.deep or "deep" in recipes else "paper" if recipes else "none"

    def identity(self) -> dict[str, Any]:
        """What a resumed run must share with the run that it continues."""
        deep = vars(self.deep) if self.deep else {}
        return {
            "command": self.command,
            "data_fingerprint": self.dataset.fingerprint,
            "photos": {name: len(photos) for name, photos in self.parts.items()},
            "classes": self.subject.classes,
            "backbone": self.subject.backbone,
            "image_size": list(self.subject.network.image_size),
            "method": self.subject.method,
            **self.subject.choices,
            "bias": self.bias.config(),
            "variants": [*self.variants, *self.trained],
            "seeds": list(range(self.settings.seed, self.settings.seed + self.seeds)),
            **{name: value for name, value in vars(self.settings).items() if name not in MEANS},
            "recipe": self.recipe,
            **{f"deep_{name}": value for name, value in deep.items() if name not in MEANS},
            "photos_fingerprint": photos_fingerprint(self.parts.values()),
        }
