"""The features of a run's photos, for any split and level."""

import math
from collections.abc import Mapping

import keras
import numpy as np

from dcam.biases import Bias
from dcam.data.dataset import Photos
from dcam.features.cache import CachedFeatures
from dcam.features.live import FeatureSource, LiveFeatures, Trunk, View
from dcam.io.progress import Timer, untimed
from dcam.settings import Settings


class FeatureSources:
    """Hands out one trunk's features, from the cache if the settings allow it and it saves work."""

    def __init__(
        self,
        trunk: keras.Model,
        splits: Mapping[str, Photos],
        bias: Bias,
        settings: Settings,
        timing: Timer = untimed,
    ) -> None:
        self.splits, self.bias, self.settings, self.timing = splits, bias, settings, timing
        self.trunk = Trunk(trunk, settings.precision, settings.xla)
        # Sources are kept, because the cache key of a user's own bias takes a pass over the photos.
        self._sources: dict[tuple[str, float | None, int, Bias], FeatureSource] = {}
        # Features as large as the photo come from so few layers that storing them would save nothing.
        # Tokens are the exception, as they keep their size through all of a transformer's blocks.
        is_small = math.prod(self.trunk.shape) < math.prod(self.trunk.image_size) * 3
        self._caches = settings.cache and (is_small or len(self.trunk.shape) == 2)

    def source(
        self, split: str, level: float | None, seed: int = 0, bias: Bias | None = None
    ) -> FeatureSource:
        """The split at `level`, with the cache filled. A level of None draws one a photo from `seed`."""
        source = self.unfilled(split, level, seed, bias)
        if not isinstance(source, CachedFeatures):
            return source
        where = "drawn levels" if level is None else source.view.bias.describe(level)
        with self.timing("features"):
            return source.fill(f"Trunk on {split} photos, {where}", self.settings.cache_gb * 1e9)

    def unfilled(
        self, split: str, level: float | None, seed: int = 0, bias: Bias | None = None
    ) -> FeatureSource:
        """As `source`, but nothing is written to the cache."""
        bias = bias or self.bias.components[0]
        key = (split, level, seed if level is None else 0, bias)
        if key not in self._sources:
            if level is None:
                live = LiveFeatures(
                    self.drawn(split, np.random.default_rng([seed, *split.encode()])), self.trunk
                )
            else:
                live = self.live(split, level, bias)
            size = self.settings.batch_size
            self._sources[key] = CachedFeatures(live, size) if self._caches else live
        return self._sources[key]

    def live(self, split: str, level: float, bias: Bias) -> LiveFeatures:
        """The split at `level`, without the cache."""
        photos = self.splits[split]
        return LiveFeatures(View(photos, bias, np.full(len(photos), level, np.float32)), self.trunk)

    def drawn(self, split: str, rng: np.random.Generator) -> View:
        """The split, with a random level for each photo."""
        return View(self.splits[split], self.bias, self.bias.draw_levels(self.splits[split], rng))
