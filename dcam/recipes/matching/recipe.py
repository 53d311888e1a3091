"""The part of `Recipe` that `deep` and `full` have in common."""

import dataclasses
from collections.abc import Callable

import numpy as np

from dcam.biases.saving import SometimesSaved
from dcam.features.live import FeatureSource, LiveFeatures, View
from dcam.features.sources import FeatureSources
from dcam.recipes.matching import MatchingSettings
from dcam.recipes.matching.terms import CORRELATION, FEATURES
from dcam.training.method import Term
from dcam.training.recipe import Recipe
from dcam.training.variants import Job


@dataclasses.dataclass(frozen=True)
class MatchingRecipe(Recipe):
    settings: MatchingSettings
    is_deep = True

    def rate_factor(self, matches_features: bool) -> float:
        """Without the teacher's features to hold them in place, the layers need smaller steps."""
        return 1.0 if matches_features else self.settings.control_rate_factor

    def terms(self) -> dict[str, Term]:
        terms = super().terms() | {"features": FEATURES}
        return terms | {"correlation": CORRELATION} if self.settings.correlation_weight else terms

    def biased_photos(
        self, features: FeatureSources, job: Job, split: str, seed: int
    ) -> Callable[[int], FeatureSource]:
        """A bundle's photos cannot be redrawn, and others need not be if they would be the same."""
        is_fixed = job.level is not None and features.bias.is_continuous and not self.settings.jpeg_share
        if is_fixed or not features.bias.has_clean_photos:
            return super().biased_photos(features, job, split, seed)

        def redrawn(epoch: int) -> FeatureSource:
            rng = np.random.default_rng([seed, epoch, *split.encode()])
            return LiveFeatures(self.epoch_view(features, job, split, rng), features.trunk)

        return redrawn

    def epoch_view(self, features: FeatureSources, job: Job, split: str, rng: np.random.Generator) -> View:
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
