"""What a plan will take, known before it runs."""

import dataclasses
import itertools
import statistics
import time
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from dcam.data.feature_cache import CachedFeatures, require_room
from dcam.models.fusion import fused
from dcam.progress import log
from dcam.storage import cache_root, size_of
from dcam.training.plan import Plan, Teacher
from dcam.training.workbench import Workbench


@dataclasses.dataclass(frozen=True)
class CacheNeed:
    size: float
    """The bytes of all the plan's features."""
    to_write: float
    """Those not yet in the cache, as far as the budget allows."""
    trunk_passes: int


def cache_need(plan: Plan, bench: Workbench) -> CacheNeed:
    seeds, jobs = plan.identity()["seeds"], [job for job in plan.jobs if job.recipe == "paper"]
    levels = {job.level for job in jobs} | (set() if plan.teacher is Teacher.STORED else {0.0})
    sources = [
        bench.unfilled(part, level, seed)
        for part, level, seed in itertools.product(plan.parts.keys() - {"test"}, levels, seeds)
    ]
    if not (plan.deep and plan.single_model):
        sources += [
            bench.unfilled("test", x, bias=bias) for bias in plan.bias.components for x in bias.levels
        ]
    entries = {each.folder: each for each in sources if isinstance(each, CachedFeatures)}.values()
    missing = {each: each.missing_rows() for each in entries}
    to_write = sum(each.size * rows / len(each.view.photos) for each, rows in missing.items())
    if budget := plan.settings.cache_gb * 1e9:
        to_write = min(to_write, max(0, budget - size_of(cache_root() / "features")))
    return CacheNeed(sum(each.size for each in entries), to_write, sum(missing.values()))


def check_cache(plan: Plan, bench: Workbench) -> CacheNeed:
    need = cache_need(plan, bench)
    if need.size:
        log.info(
            "Cache     %.2f GB of features, %.2f to write, in %s",
            need.size / 1e9,
            need.to_write / 1e9,
            cache_root(),
        )
        require_room(cache_root(), need.to_write)
    return need


def describe(plan: Plan) -> str:
    """For --dry_run. It writes nothing but a dataset that had yet to be prepared."""
    bench, network, settings = Workbench(plan), plan.subject.network, plan.settings
    passes = check_cache(plan, bench).trunk_passes
    images = tf.zeros((min(settings.batch_size, 16), *network.image_size, 3))
    features, run_tail = bench.trunk.run(images), tf.function(fused(network.tail, settings.precision))
    trunk, tail = (
        _seconds(run) / len(images) for run in (lambda: bench.trunk.run(images), lambda: run_tail(features))
    )
    train, validation, test = (len(plan.parts.get(part, ())) for part in ("train", "validation", "test"))
    levels = sum(len(bias.levels) for bias in plan.bias.components)
    live = 0 if settings.cache else trunk
    teacher_epochs = settings.for_teacher().epochs * (plan.teacher is Teacher.TRAINED)
    rows = [("regular", teacher_epochs, tail + live / 3, levels)]
    for job in plan.jobs:
        own = plan.deep if job.recipe == "deep" and plan.deep else settings
        forward = (trunk + tail) * (4 / 3 if job.trains_cam else 1) if own is plan.deep else tail + live / 3
        tests = len(job.variants) * (1 if job.level and not plan.single_model else levels)
        rows.append((" + ".join(map(job.model_name, job.variants)), own.epochs, forward, tests))
    # A step costs about three forward passes.
    seconds = [
        plan.seeds * cost * (epochs * (3 * train + validation) + tests * test)
        for _, epochs, cost, tests in rows
    ]
    lines = [f"{'Trunk':52}{passes:>9,} photos {passes * trunk / 60:9.1f} min"]
    lines += [
        f"{row[0]:52}{row[1]:>9} epochs {each / 60:9.1f} min" for row, each in zip(rows, seconds, strict=True)
    ]
    total = (passes * trunk + sum(seconds)) / 60
    return "\n".join(
        [*lines, f"About {total:,.1f} min in all, from timing a batch here. Early stopping takes less."]
    )


def _seconds(run: Callable[[], tf.Tensor]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        np.asarray(run())
        times.append(time.perf_counter() - start)
    return statistics.median(times)
