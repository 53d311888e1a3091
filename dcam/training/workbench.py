"""Features for a plan's photos at any level."""

import contextlib
from collections.abc import Callable

import numpy as np

from dcam.data.features import CachedFeatures, FeatureSource, LiveFeatures, Trunk, View
from dcam.storage import cache_root
from dcam.training.plan import Plan

Timer = Callable[[str], contextlib.AbstractContextManager[None]]


class Workbench:
    def __init__(self, plan: Plan, timing: Timer = lambda stage: contextlib.nullcontext()) -> None:
        self._plan, self._timing = plan, timing
        self._trunk = Trunk(plan.subject.network.trunk)

    def view(self, part: str, level: float | None, seed: int = 0) -> View:
        """A level of None draws one for each photo, once for each seed."""
        photos, bias = self._plan.parts[part], self._plan.bias
        if level is None:
            return View(photos, bias, bias.draw_levels(photos, np.random.default_rng([seed, *part.encode()])))
        return View(photos, bias, np.full(len(photos), level, np.float32))

    def source(self, part: str, level: float | None, seed: int = 0) -> FeatureSource:
        view, settings = self.view(part, level, seed), self._plan.settings
        if not settings.cache:
            return LiveFeatures(view, self._trunk)
        title = f"Trunk on {part} photos, {'drawn levels' if level is None else view.bias.describe(level)}"
        with self._timing("features"):
            return CachedFeatures(view, self._trunk, cache_root(), settings.batch_size, title)
