"""What the loop and the step need of a recipe. The recipes themselves are in `dcam/recipes`."""

import abc
import dataclasses
from collections.abc import Callable
from typing import ClassVar

import keras

from dcam.features.live import FeatureSource
from dcam.features.sources import FeatureSources
from dcam.graph.graph import Graph, Value
from dcam.models.level_head import Span
from dcam.models.network import Network
from dcam.settings import Settings
from dcam.training.method import TERMS, Term
from dcam.training.variants import Job


@dataclasses.dataclass(frozen=True)
class Student:
    """The network that a recipe trains."""

    network: Network
    teacher: Network
    """The one whose tail, as it is before training, gives the features to match. It may be the same."""

    def active_layers(self) -> keras.Model | Graph:
        """The tail, or fewer layers that give the same answers with its present weights."""
        return self.network.tail


@dataclasses.dataclass(frozen=True)
class Recipe(abc.ABC):
    """What is retrained, by which optimiser, with which terms, and on which levels."""

    settings: Settings

    name: ClassVar[str]
    is_deep: ClassVar[bool] = False
    """Whether it reaches below the last block, with steps too small to train a head that starts at random."""
    needs_clean_photos: ClassVar[bool] = False

    @classmethod
    def quickest_precision(cls, backbone: str) -> str:
        """The default for a built-in backbone on this machine."""
        return "float32"

    @abc.abstractmethod
    def student(self, network: Network, span: Span | None) -> Student:
        """The same function, cut so that the tail holds what is trained. A `span` asks for a level head."""

    @abc.abstractmethod
    def start(self, student: Student, features: FeatureSources, job: Job, seed: int) -> None:
        """Initialises the layers that the teacher lacks."""

    @abc.abstractmethod
    def optimizer(self, student: Student) -> keras.Optimizer: ...

    @abc.abstractmethod
    def forward_seconds(self, job: Job, trunk: float, tail: float) -> float:
        """A third of a step's time for one photo, from the times of the paper's trunk and tail."""

    def settings_for(self, job: Job) -> Settings:
        return self.settings

    def variables(self, student: Student, with_level: bool) -> list[keras.Variable]:
        """Those that get gradients."""
        network = student.network
        kept = {id(variable) for variable in network.head.weights if self.settings.soft_labels}
        with_level = with_level and not network.reads_level_from_photo
        return [v for v in network.variables(with_level) if self.retrains(v) and id(v) not in kept]

    def retrains(self, variable: keras.Variable) -> bool:
        """Batch norms are frozen."""
        return variable.trainable

    def rate_factor(self, matches_features: bool) -> float:
        """What the learning rate is multiplied by."""
        return 1.0

    def terms(self) -> dict[str, Term]:
        return dict(TERMS)

    def loss_weights(self, debiasing: bool) -> dict[str, float]:
        """Each term's multiplier. Without `debiasing`, that is 0 for the terms that imitate the teacher."""
        weights = {}
        for name, term in self.terms().items():
            weight = getattr(self.settings, term.weight_setting) if term.weight_setting else 1.0
            weights[name] = weight if debiasing or not term.debiases else 0.0
        return weights

    def blocks(self, tail: Graph) -> list[Value]:
        """The tensors of the tail that the loss can see. The last is the tail's output."""
        return [tail.output]

    def biased_photos(
        self, features: FeatureSources, job: Job, split: str, seed: int
    ) -> Callable[[int], FeatureSource]:
        """Returns the features for each epoch. A photo keeps its level, so they can be cached."""
        source = features.source(split, job.level, seed)
        return lambda epoch: source
