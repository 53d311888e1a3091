"""The recipes: what is retrained, by which optimiser, with which terms, and on which levels.

A new recipe is a subclass of `Recipe`, an entry in `RECIPES`, and its rows in `VARIANTS`.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import keras
import numpy as np

from dcam.features.live import FeatureSource, LiveFeatures
from dcam.features.sources import FeatureSources
from dcam.models.deepening import block_ends, deepened, learned_kernels
from dcam.models.graph import Graph, Value
from dcam.models.network import Network
from dcam.settings import DeepSettings, Settings
from dcam.training.method import TERMS, Term
from dcam.training.muon import Muon
from dcam.training.variants import Job


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The paper's recipe: Adam retrains the last block and the head, on the trunk's cached features.

    Other recipes override the parts in which they differ.
    """

    settings: Settings

    name: ClassVar[str] = "paper"
    settings_type: ClassVar[type[Settings]] = Settings
    prefix: ClassVar[str] = ""
    """What the names of its settings start with in run.json."""
    trains_new_head: ClassVar[bool] = True
    """Whether its steps are large enough to train a head that starts at random."""

    @classmethod
    def preset_changes(cls, preset: str, photos: int | None) -> dict[str, Any]:
        """How it departs from a preset, for a dataset with that many training photos."""
        return {}

    def student(self, network: Network) -> Network:
        """The same function, cut so that the tail holds the layers to retrain."""
        return network

    def retrains(self, variable: keras.Variable) -> bool:
        """Whether a variable of the tail or a head gets gradients. Batch norms are frozen."""
        return variable.trainable

    def optimizer(self, tail: Graph) -> keras.Optimizer:
        return keras.optimizers.Adam(self.settings.learning_rate)

    def rate_factor(self, matches_features: bool) -> float:
        """What the learning rate is multiplied by."""
        return 1.0

    def terms(self) -> dict[str, Term]:
        return {name: term for name, term in TERMS.items() if name != "features"}

    def loss_weights(self, debiasing: bool) -> dict[str, float]:
        """Each term's multiplier. Without `debiasing`, that is 0 for the terms that imitate the teacher."""
        return {
            name: (getattr(self.settings, term.weight_setting) if term.weight_setting else 1.0)
            * (debiasing or not term.debiases)
            for name, term in self.terms().items()
        }

    def blocks(self, tail: Graph) -> list[Value]:
        """The tensors of the tail that the loss can see. The last is the tail's output."""
        return [tail.output]

    def biased_photos(
        self, features: FeatureSources, job: Job, split: str, seed: int
    ) -> Callable[[int], FeatureSource]:
        """Returns the features for each epoch. A photo keeps its level, so they can be cached."""
        source = features.source(split, job.level, seed)
        return lambda epoch: source

    def forward_seconds(self, job: Job, trunk: float, tail: float) -> float:
        """A third of a step's time for one photo, from the times of the paper's trunk and tail."""
        return tail + (0 if self.settings.cache else trunk / 3)


@dataclasses.dataclass(frozen=True)
class DeepRecipe(Recipe):
    """Muon retrains every layer, so that each block's output matches the teacher's on the clean photo."""

    settings: DeepSettings

    name = "deep"
    settings_type = DeepSettings
    prefix = "deep_"
    trains_new_head = False

    @classmethod
    def preset_changes(cls, preset: str, photos: int | None) -> dict[str, Any]:
        changes = {"cosine_decay": True, "learning_rate": 1e-3, "cam_weight": 30.0, "level_weight": 100.0}
        if preset != "quick":
            return changes
        # It takes three epochs of 3,000 photos. A smaller dataset makes up for that with up to ten epochs.
        epochs = min(max(3 * 3000 // (photos or 3000), 3), 10)
        return changes | {"epochs": epochs, "train_photos": 3000, "single_levels": 1}

    def student(self, network: Network) -> Network:
        return deepened(network, self.settings.retrained_share)

    def retrains(self, variable: keras.Variable) -> bool:
        """A batch norm's scale and shift are retrained too. Its statistics stay frozen."""
        return variable.trainable or variable.name in ("gamma", "beta")

    def optimizer(self, tail: Graph) -> keras.Optimizer:
        return Muon(self.settings.learning_rate, learned_kernels(tail))

    def rate_factor(self, matches_features: bool) -> float:
        """Without the teacher's features to hold them in place, the early layers need smaller steps."""
        return 1.0 if matches_features else self.settings.control_rate_factor

    def terms(self) -> dict[str, Term]:
        return dict(TERMS)

    def blocks(self, tail: Graph) -> list[Value]:
        return block_ends(tail)

    def biased_photos(
        self, features: FeatureSources, job: Job, split: str, seed: int
    ) -> Callable[[int], FeatureSource]:
        """Every epoch draws new levels, and leaves some photos clean.

        A single-bias job keeps its level, and a bundle's photos cannot be redrawn. Real pairs are mixed with
        clean photos although they have one level, because they have no multi-bias model to do so.
        """
        if (job.level is not None and features.bias.is_continuous) or not features.bias.has_clean_photos:
            return super().biased_photos(features, job, split, seed)

        def redrawn(epoch: int) -> FeatureSource:
            view = features.drawn(split, rng := np.random.default_rng([seed, epoch, *split.encode()]))
            view.levels[rng.random(len(view.levels)) < self.settings.clean_share] = 0
            return LiveFeatures(view, features.trunk)

        return redrawn

    def forward_seconds(self, job: Job, trunk: float, tail: float) -> float:
        """Nothing is cached, and a debiased step adds one forward pass of the teacher."""
        return (trunk + tail) * (4 / 3 if job.variant.trains_cam else 1)


RECIPES: dict[str, type[Recipe]] = {recipe.name: recipe for recipe in (Recipe, DeepRecipe)}
