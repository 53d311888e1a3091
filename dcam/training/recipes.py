"""The recipes: what is retrained, by which optimiser, with which terms, and on which levels.

A new recipe is a subclass of `Recipe`, an entry in `RECIPES`, and its rows in `VARIANTS`.
"""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import keras
import numpy as np

from dcam.biases import Bias, SimulatedBias
from dcam.biases.saving import SometimesSaved
from dcam.features.live import FeatureSource, LiveFeatures, View
from dcam.features.sources import FeatureSources
from dcam.models.adapters import Adapter, adapted
from dcam.models.deepening import block_ends, deepened, learned_kernels
from dcam.models.graph import Graph, Value
from dcam.models.network import Network
from dcam.settings import DeepSettings, Settings
from dcam.training.front_end_fit import fit_front_end
from dcam.training.level_head_fit import fit_level_head
from dcam.training.method import TERMS, Term
from dcam.training.muon import Muon
from dcam.training.variants import Job

Changes = Mapping[str, Any]
"""Some settings, by name."""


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
    def form(cls, given: Changes) -> type["Recipe"]:
        """The class that carries the recipe out, with the settings that a user or an earlier run gave."""
        return cls

    @classmethod
    def preset_changes(
        cls, preset: str, photos: int | None, tuned: Changes, given: Changes
    ) -> dict[str, Any]:
        """How it departs from a preset, for that many training photos and a backbone's `tuned` changes."""
        return dict(tuned)

    def student(self, network: Network) -> Network:
        """The same function, cut so that the tail holds the layers to retrain."""
        return network

    def start(self, network: Network, features: FeatureSources, job: Job, seed: int) -> None:
        """Sets what the teacher's weights leave open, before a job's first step."""
        if job.variant.predicts_level and network.reads_level_from_photo:
            with features.timing("training"):
                fit_level_head(network, features, seed)
        elif job.variant.predicts_level and network.level_head:
            network.reset_level_head(seed)

    def variables(self, network: Network, with_level: bool) -> list[keras.Variable]:
        """Those that get gradients."""
        kept = {id(variable) for variable in network.head.weights if self.settings.soft_labels}
        with_level = with_level and not network.reads_level_from_photo
        return [v for v in network.variables(with_level) if self._retrains(v) and id(v) not in kept]

    def _retrains(self, variable: keras.Variable) -> bool:
        """Batch norms are frozen."""
        return variable.trainable

    def optimizer(self, network: Network) -> keras.Optimizer:
        return keras.optimizers.Adam(self.settings.learning_rate)

    def rate_factor(self, matches_features: bool) -> float:
        """What the learning rate is multiplied by."""
        return 1.0

    def terms(self) -> dict[str, Term]:
        return {name: term for name, term in TERMS.items() if name not in ("features", "correlation")}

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
    """Muon retrains every layer, so that each block's output matches the teacher's on the clean photo.

    This is the form that the deep recipe takes without adapters.
    """

    settings: DeepSettings

    name = "deep"
    settings_type = DeepSettings
    prefix = "deep_"
    trains_new_head = False

    @classmethod
    def form(cls, given: Changes) -> type[Recipe]:
        return AdapterRecipe if given.get("adapter_cost", DeepSettings.adapter_cost) else DeepRecipe

    @classmethod
    def preset_changes(
        cls, preset: str, photos: int | None, tuned: Changes, given: Changes
    ) -> dict[str, Any]:
        changes = {"cosine_decay": True, "learning_rate": 1e-3, "cam_weight": 30.0, "level_weight": 100.0}
        return changes | _quick_length(preset, photos, 3) | dict(tuned)

    def student(self, network: Network) -> Network:
        return deepened(network, self.settings.retrained_share)

    def _retrains(self, variable: keras.Variable) -> bool:
        """A batch norm's scale and shift are retrained too. Its statistics stay frozen."""
        return variable.trainable or variable.name in ("gamma", "beta")

    def optimizer(self, network: Network) -> keras.Optimizer:
        return Muon(self.settings.learning_rate, learned_kernels(Graph.of(network.tail)))

    def rate_factor(self, matches_features: bool) -> float:
        """Without the teacher's features to hold them in place, the layers need smaller steps."""
        return 1.0 if matches_features else self.settings.control_rate_factor

    def terms(self) -> dict[str, Term]:
        unused = () if self.settings.correlation_weight else ("correlation",)
        return {name: term for name, term in TERMS.items() if name not in unused}

    def blocks(self, tail: Graph) -> list[Value]:
        return block_ends(tail)

    def biased_photos(
        self, features: FeatureSources, job: Job, split: str, seed: int
    ) -> Callable[[int], FeatureSource]:
        """A bundle's photos cannot be redrawn, and others need not be if they would be the same."""
        is_fixed = job.level is not None and features.bias.is_continuous and not self.settings.jpeg_share
        if is_fixed or not features.bias.has_clean_photos:
            return super().biased_photos(features, job, split, seed)

        def redrawn(epoch: int) -> FeatureSource:
            rng = np.random.default_rng([seed, epoch, *split.encode()])
            return LiveFeatures(self._for_epoch(features, job, split, rng), features.trunk)

        return redrawn

    def _for_epoch(self, features: FeatureSources, job: Job, split: str, rng: np.random.Generator) -> View:
        return self._drawn(features, job, split, rng)

    def _drawn(self, features: FeatureSources, job: Job, split: str, rng: np.random.Generator) -> View:
        """New levels, with some photos left clean. A single-bias job keeps its level.

        Real pairs are mixed with clean photos although they have one level, because they have no multi-bias
        model to do so.
        """
        view = features.drawn(split, rng)
        if job.level is not None and features.bias.is_continuous:
            view.levels[:] = job.level
        else:
            view.levels[rng.random(len(view.levels)) < self.settings.clean_share] = 0
        return dataclasses.replace(view, bias=SometimesSaved(view.bias, self.settings.jpeg_share, rng))

    def forward_seconds(self, job: Job, trunk: float, tail: float) -> float:
        """Nothing is cached, and a debiased step adds one forward pass of the teacher."""
        return (trunk + tail) * (4 / 3 if job.variant.trains_cam else 1)


@dataclasses.dataclass(frozen=True)
class AdapterRecipe(DeepRecipe):
    """The deep recipe as it runs by default: the model is frozen, and gains a front end and adapters.

    The front end is fitted first, to the clean photos' pixels. Muon then trains the adapters, so that the
    last block's output matches the teacher's on the clean photo.
    """

    @classmethod
    def preset_changes(
        cls, preset: str, photos: int | None, tuned: Changes, given: Changes
    ) -> dict[str, Any]:
        length = _quick_length(preset, photos, 3 if given.get("soft_labels") else 2)
        changes = super().preset_changes(preset, photos, {}, given) | length | dict(tuned)
        changes |= {"batch_size": 16} if preset == "quick" else {}
        # A backbone's own rate is for its own layers, which stay frozen here.
        changes |= {"learning_rate": 2e-3, "warm_up": 0.05, "control_rate_factor": 0.1}
        # Correlation did better than the squared error under simulated blur, but soft labels were tuned on
        # real pairs with the latter. A user who sets the squared error's weight gets that term alone.
        is_squared = given.get("soft_labels") or "cam_weight" in given
        changes |= {"cam_weight": 300.0} if is_squared else {"cam_weight": 0.0, "correlation_weight": 200.0}
        return changes | {"retrained_share": 0.55, "clean_share": 0.03, "jpeg_share": 0.7}

    def student(self, network: Network) -> Network:
        return adapted(network, self.settings.adapter_cost, self.settings.retrained_share)

    def start(self, network: Network, features: FeatureSources, job: Job, seed: int) -> None:
        rng, photos = np.random.default_rng([seed, *b"front end"]), len(features.splits["train"])
        views = (self._drawn(features, job, "train", rng) for _ in itertools.count())
        with features.timing("training"):
            fit_front_end(network, views, self.settings.epochs * photos, _is_one_fault(features.bias), rng)

    def _for_epoch(self, features: FeatureSources, job: Job, split: str, rng: np.random.Generator) -> View:
        """The front end mends a weak fault nearly alone, so the adapters get the stronger of two draws."""
        view = self._drawn(features, job, split, rng)
        if job.level is None and _is_one_fault(features.bias):
            other = features.bias.draw_levels(view.photos, rng)
            np.copyto(view.levels, other, where=(view.levels != 0) & (np.abs(other) > np.abs(view.levels)))
        return view

    def variables(self, network: Network, with_level: bool) -> list[keras.Variable]:
        return [variable for adapter in _adapters(network) for variable in adapter.variables]

    def optimizer(self, network: Network) -> keras.Optimizer:
        kernels = [variable for variable in self.variables(network, False) if variable.ndim == 2]
        return Muon(self.settings.learning_rate, kernels, [each.up.kernel for each in _adapters(network)])

    def blocks(self, tail: Graph) -> list[Value]:
        """Matching earlier blocks gained nothing, and the teacher's last needs only its cached features."""
        return [tail.output]

    def forward_seconds(self, job: Job, trunk: float, tail: float) -> float:
        """The backward pass stops at the first adapter, and makes no gradients for the frozen kernels."""
        return ((trunk + tail) * (1.2 + self.settings.retrained_share) + tail) / 3


def _is_one_fault(bias: Bias) -> bool:
    """Whether it is a single simulated fault, rather than a mixture, a camera or real pairs."""
    return isinstance(bias, SimulatedBias) and bias.is_ideal


def _adapters(network: Network) -> list[Adapter]:
    assert network.adaptation
    return list(network.adaptation.adapters.values())


def _quick_length(preset: str, photos: int | None, epochs: int) -> dict[str, Any]:
    """`quick` takes that many epochs of 3,000 photos. A smaller dataset makes up for it with up to ten."""
    epochs = min(max(epochs * 3000 // (photos or 3000), epochs), 10)
    return {"epochs": epochs, "train_photos": 3000, "single_levels": 1} if preset == "quick" else {}


RECIPES: dict[str, type[Recipe]] = {recipe.name: recipe for recipe in (Recipe, DeepRecipe)}
