"""What a plan will take in time and cache, known before it runs."""

import dataclasses
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

from dcam.features.cache import CachedFeatures, require_room
from dcam.features.live import compiled
from dcam.features.sources import FeatureSources
from dcam.io import cache_folder, cluster
from dcam.io.cache_folder import cache_root
from dcam.io.progress import log
from dcam.runs.plan import Plan


@dataclasses.dataclass(frozen=True)
class CacheNeed:
    """What a plan asks of the feature cache."""

    size: float
    """The bytes of all the plan's features."""
    to_write: float
    """The bytes that are not yet in the cache, as far as the budget allows."""
    trunk_passes: int


def cache_need(plan: Plan, features: FeatureSources) -> CacheNeed:
    entries = {each.folder: each for each in plan.sources(features) if isinstance(each, CachedFeatures)}
    missing = {each: each.missing_rows() for each in entries.values()}
    to_write = sum(each.size * rows / len(each.view.photos) for each, rows in missing.items())
    if budget := plan.settings.cache_gb * 1e9:
        to_write = min(to_write, budget)
    return CacheNeed(sum(each.size for each in missing), to_write, sum(missing.values()))


def check_cache(plan: Plan, features: FeatureSources, out: Path | None) -> CacheNeed:
    """Refuses a run whose features would not fit on the disk. A dry run has no `out`, and evicts nothing."""
    if out and cluster.exists(out / "results.csv"):
        return CacheNeed(0, 0, 0)
    need = cache_need(plan, features)
    if need.size:
        sizes = (need.size / 1e9, need.to_write / 1e9)
        log.info("Cache     %.2f GB of features, %.2f to write, in %s", *sizes, cache_root())
        if out and need.to_write:
            cache_folder.make_room(need.to_write)
        require_room(cache_root(), need.to_write)
    return need


def describe(plan: Plan) -> str:
    """The table that --dry_run prints. It writes nothing."""
    sources = FeatureSources(plan.model.network.trunk, plan.splits, plan.bias, plan.settings)
    rows = _minutes(plan, sources, check_cache(plan, sources, None).trunk_passes)
    total = (
        f"About {sum(rows.values()):,.1f} min in all, from timing a batch here. Early stopping takes less."
    )
    return "\n".join([*(f"{name} {minutes:9.1f} min" for name, minutes in rows.items()), total])


def announce_time(plan: Plan, features: FeatureSources, out: Path) -> None:
    """Also checks the cache. A run that is resumed, or only a smoke test, gets no estimate."""
    passes = check_cache(plan, features, out).trunk_passes
    if plan.preset != "smoke" and not cluster.exists(out / "history"):
        minutes = (
            sum(_minutes(plan, features, passes).values()) + 0.5
        )  # For compiling, saving and the report.
        log.info("Time      about %d min, from timing a batch here", math.ceil(minutes))


def _minutes(plan: Plan, sources: FeatureSources, passes: int) -> dict[str, float]:
    """By stage, from the time of one batch."""
    network, settings = plan.model.network, plan.settings
    images = tf.zeros((min(settings.batch_size, 16), *network.image_size, 3))
    trunk, features = _timed(sources.trunk.run, images)
    tail, _ = _timed(compiled(network.tail, settings.precision), features)
    train, validation, test = (len(plan.splits.get(name, ())) for name in ("train", "validation", "test"))
    rows = {f"{'Trunk':52}{passes:>9,} photos": passes * trunk / 60}
    for stage in plan.stages(trunk, tail):
        # A training step costs about three forward passes.
        photos = plan.seed_count * (stage.epochs * (3 * train + validation) + stage.tests * test)
        rows[f"{stage.name:52}{stage.epochs:>9} epochs"] = photos * stage.forward_seconds / 60
    return rows


def _timed(run: Callable[[tf.Tensor], tf.Tensor], batch: tf.Tensor) -> tuple[float, tf.Tensor]:
    """The seconds for one photo, and the output. The first call compiles, and the next may be held up."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        np.asarray(output := run(batch))
        times.append(time.perf_counter() - start)
    return min(times) / len(batch), output
