"""A network, with its features for a plan's photos at any level."""

import contextlib
import functools
import math
from collections.abc import Callable

import numpy as np

from dcam.biases import Bias
from dcam.data.feature_cache import CachedFeatures
from dcam.data.features import FeatureSource, LiveFeatures, Trunk, View
from dcam.evaluation.predictions import Predictions, Predictor
from dcam.models.network import Network
from dcam.storage import cache_root
from dcam.training.linear_probe import fit_head
from dcam.training.plan import Plan, Teacher
from dcam.training.settings import DeepSettings, Settings
from dcam.training.tasks import TASKS
from dcam.training.tasks.classification import Classification
from dcam.training.trainer import Supervised, Trainer
from dcam.training.variants import Job

Timer = Callable[[str], contextlib.AbstractContextManager[None]]


class Workbench:
    """One recipe's network and settings; by default the plan's own."""

    def __init__(
        self,
        plan: Plan,
        timing: Timer = lambda stage: contextlib.nullcontext(),
        network: Network | None = None,
        settings: Settings | None = None,
    ) -> None:
        self._plan, self._timing = plan, timing
        self.network, self.settings = network or plan.subject.network, settings or plan.settings
        means = (self.settings.precision, self.settings.xla)
        self.predict = Predictor(self.network, self.settings.batch_size, *means)
        self.trunk = Trunk(self.network.trunk, *means)
        # Each is made once: the cache's key for a user's own bias takes a pass over the photos.
        self._sources: dict[tuple[str, float | None, int, Bias], FeatureSource] = {}
        # Features as large as the photo come from so few layers that storing them would save nothing.
        self._caches = (
            self.settings.cache and math.prod(self.trunk.shape) < math.prod(self.trunk.image_size) * 3
        )

    @functools.cached_property
    def trainer(self) -> Trainer:
        return Trainer(self.network, TASKS[self._plan.subject.task], self.settings)

    def source(
        self, part: str, level: float | None, seed: int = 0, bias: Bias | None = None
    ) -> FeatureSource:
        """A level of None draws one for each photo, once for each seed."""
        source = self.unfilled(part, level, seed, bias)
        if not isinstance(source, CachedFeatures):
            return source
        where = "drawn levels" if level is None else source.view.bias.describe(level)
        with self._timing("features"):
            return source.fill(f"Trunk on {part} photos, {where}", self.settings.cache_gb * 1e9)

    def unfilled(
        self, part: str, level: float | None, seed: int = 0, bias: Bias | None = None
    ) -> FeatureSource:
        photos, bias = self._plan.parts[part], bias or self._plan.bias.components[0]
        key = (part, level, seed if level is None else 0, bias)
        if key not in self._sources:
            if level is None:
                view = self._drawn(part, np.random.default_rng([seed, *part.encode()]))
            else:
                view = View(photos, bias, np.full(len(photos), level, np.float32))
            live, size = LiveFeatures(view, self.trunk), self.settings.batch_size
            self._sources[key] = CachedFeatures(live, cache_root(), size) if self._caches else live
        return self._sources[key]

    def new_head(self, seed: int, level: float | None) -> None:
        """Starts the classifier afresh, from the training photos at `level` if there is a linear probe."""
        self.network.reset_classifier(seed)
        task = TASKS[self._plan.subject.task]
        if self.settings.linear_probe and isinstance(task, Classification):
            source = self.source("train", level, seed)
            with self._timing("training"):
                fit_head(self.network, task, source)

    def supervised(self, job: Job, part: str, seed: int, teacher: Predictions | None) -> Supervised:
        settings, clean = self.settings, None
        is_stored = self._plan.teacher is Teacher.STORED
        if isinstance(settings, DeepSettings) and job.trains_cam and not is_stored:
            clean = self.source(part, 0.0)
        # Pairs have no model for all levels, so theirs sees some clean photos too.
        has_one_level = job.level is not None and self._plan.bias.is_continuous
        if not isinstance(settings, DeepSettings) or has_one_level or is_stored:
            source = self.source(part, job.level, seed)
            return Supervised(lambda epoch: source, teacher, clean)

        def fresh(epoch: int) -> FeatureSource:
            view = self._drawn(part, rng := np.random.default_rng([seed, epoch, *part.encode()]))
            view.levels[rng.random(len(view.levels)) < settings.clean_share] = 0
            return LiveFeatures(view, self.trunk)

        return Supervised(fresh, teacher, clean)

    def _drawn(self, part: str, rng: np.random.Generator) -> View:
        photos, bias = self._plan.parts[part], self._plan.bias
        return View(photos, bias, bias.draw_levels(photos, rng))
