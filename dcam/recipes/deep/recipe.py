"""How the deep recipe trains."""

import dataclasses
import itertools

import keras
import numpy as np

from dcam.biases import Bias, SimulatedBias
from dcam.features.live import View
from dcam.features.sources import FeatureSources
from dcam.io.devices import cpu_gains_from_bfloat16
from dcam.models.level_head import Span
from dcam.models.network import Network
from dcam.recipes.deep import DeepSettings
from dcam.recipes.deep.adapters import AdaptedStudent, adapted
from dcam.recipes.deep.front_end_fit import fit_front_end
from dcam.recipes.matching.muon import Muon
from dcam.recipes.matching.recipe import MatchingRecipe
from dcam.training.method import Term
from dcam.training.recipe import Student
from dcam.training.variants import Job

# About what a training photo costs beside the model: degrading it, and its share of the front end's fit.
_PREPARING_SECONDS = 0.015


@dataclasses.dataclass(frozen=True)
class DeepRecipe(MatchingRecipe):
    settings: DeepSettings
    name = "deep"
    needs_clean_photos = True

    @classmethod
    def quickest_precision(cls, backbone: str) -> str:
        """Only this backbone's adapters were measured to train quicker, and no worse, in 16 bits."""
        return "mixed_bfloat16" if backbone == "resnet18" and cpu_gains_from_bfloat16() else "float32"

    def student(self, network: Network, span: Span | None) -> Student:
        return adapted(network, self.settings.adapter_cost, self.settings.retrained_share, span)

    def start(self, student: Student, features: FeatureSources, job: Job, seed: int) -> None:
        rng, photos = np.random.default_rng([seed, *b"front end"]), len(features.splits["train"])
        views = (MatchingRecipe.epoch_view(self, features, job, "train", rng) for _ in itertools.count())
        with features.timing("training"):
            length = self.settings.epochs * photos
            held_out = features.drawn("validation", np.random.default_rng(0))
            held_out.levels[:] = 0
            fit_front_end(
                _adapted(student),
                views,
                held_out,
                length,
                features.bias.frames,
                _is_one_fault(features.bias),
                rng,
            )

    def epoch_view(self, features: FeatureSources, job: Job, split: str, rng: np.random.Generator) -> View:
        """The front end undoes a weak fault nearly alone, so the adapters get the stronger of two draws."""
        view = super().epoch_view(features, job, split, rng)
        if job.level is None and _is_one_fault(features.bias):
            other = features.bias.draw_levels(view.photos, rng)
            np.copyto(view.levels, other, where=(view.levels != 0) & (np.abs(other) > np.abs(view.levels)))
        return view

    def terms(self) -> dict[str, Term]:
        """The level head is fitted with the front end."""
        return {name: term for name, term in super().terms().items() if name != "level"}

    def variables(self, student: Student, with_level: bool) -> list[keras.Variable]:
        return [variable for adapter in _adapted(student).adapters.values() for variable in adapter.variables]

    def optimizer(self, student: Student) -> keras.Optimizer:
        kernels = [variable for variable in self.variables(student, False) if variable.ndim == 2]
        zero_kernels = [adapter.up.kernel for adapter in _adapted(student).adapters.values()]
        return Muon(self.settings.learning_rate, kernels, zero_kernels)

    def forward_seconds(self, job: Job, trunk: float, tail: float) -> float:
        """The backward pass stops at the first adapter, and makes no gradients for the frozen kernels."""
        return ((trunk + tail) * (1.2 + self.settings.retrained_share) + tail + _PREPARING_SECONDS) / 3


def _is_one_fault(bias: Bias) -> bool:
    """Whether it is a single simulated fault, rather than a mixture, a camera or real pairs."""
    return isinstance(bias, SimulatedBias) and bias.is_ideal


def _adapted(student: Student) -> AdaptedStudent:
    assert isinstance(student, AdaptedStudent)
    return student
