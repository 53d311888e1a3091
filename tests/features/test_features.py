import dataclasses
import os
import threading

import keras
import numpy as np
import pytest

import dcam
from dcam.biases import simulated
from dcam.data.sources import open_data
from dcam.features import cache as feature_cache
from dcam.features.cache import CachedFeatures
from dcam.features.live import LiveFeatures, Trunk, View, in_batches


def trunk(scale=1.0, seed=0, size=8, precision="float32"):
    convolution = keras.layers.Conv2D(4, 3, kernel_initializer=keras.initializers.GlorotUniform(seed))
    start = keras.Input((size, size, 3))
    return Trunk(keras.Model(start, convolution(keras.layers.Rescaling(scale)(start))), precision)


@pytest.fixture
def view(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("DCAM_CACHE_DIR", str(tmp_path))
    some = dataclasses.replace(open_data(photos).split("test"), size=(8, 8))
    return View(some, simulated("blur"), np.linspace(0, 32, 12, dtype=np.float32))


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e6])
def test_cached_features_equal_live_ones_at_any_magnitude(view, tmp_path, scale, monkeypatch):
    monkeypatch.setattr(feature_cache, "ROWS_PER_FILE", 5)
    frozen, batches = trunk(scale), in_batches(np.random.default_rng(0).permutation(12), 5)
    live = np.concatenate(list(LiveFeatures(view, frozen).features(batches)))
    cached = np.concatenate(list(CachedFeatures(LiveFeatures(view, frozen), 4).fill("").features(batches)))
    np.testing.assert_allclose(cached, live, atol=5e-4 * np.abs(live).max(), rtol=0)


def test_the_trunk_runs_once_and_again_only_for_a_cut_file(view, tmp_path, monkeypatch):
    monkeypatch.setattr(feature_cache, "ROWS_PER_FILE", 4)
    frozen, seen = trunk(), []
    run = frozen.run
    frozen.run = lambda images: (seen.append(len(images)), run(images))[1]
    for _ in range(2):
        list(CachedFeatures(LiveFeatures(view, frozen), 4).fill("").features([np.arange(12)]))
    assert sum(seen) == 12
    next(tmp_path.rglob("*.rows")).write_bytes(b"cut")
    CachedFeatures(LiveFeatures(view, frozen), 4).fill("")
    assert sum(seen) == 16


def test_two_batches_run_at_once_in_bfloat16_and_keep_their_order(view, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    frozen, batches = trunk(precision="mixed_bfloat16"), in_batches(np.arange(12), 3)
    run, both = frozen.run, threading.Barrier(2, timeout=60)
    frozen.run = lambda images: (both.wait(), run(images))[1]
    in_turn = [run(images) for images in view.pixels(batches)]
    np.testing.assert_array_equal(list(LiveFeatures(view, frozen).features(batches)), in_turn)


def test_the_key_covers_all_that_affects_the_features(view, photos):
    assert trunk().key == trunk().key
    assert len({each.key for each in (trunk(), trunk(scale=2), trunk(seed=1), trunk(size=9))}) == 4
    others = [view.photos.take(np.arange(12)[::-1]), open_data(photos).split("train").take(np.arange(12))]
    views = [
        view,
        View(view.photos, view.bias, view.levels + 1),
        *(View(p, view.bias, view.levels) for p in others),
    ]
    assert len({each.key() for each in views}) == 4


def test_a_cache_that_cannot_fit_is_refused_at_once(view, tmp_path, monkeypatch):
    usage = feature_cache.shutil.disk_usage(tmp_path)._replace(free=100)
    monkeypatch.setattr(feature_cache.shutil, "disk_usage", lambda path: usage)
    with pytest.raises(dcam.DcamError, match=r"no space left.*--nocache"):
        CachedFeatures(LiveFeatures(view, trunk()), 4).fill("")


def test_batches_cover_all_and_none_is_single():
    for count in range(2, 70):
        for size in (2, 3, 32):
            batches = in_batches(np.arange(count), size)
            assert np.concatenate(batches).tolist() == list(range(count))
            assert all(2 <= len(batch) <= max(size, 3) for batch in batches)


@pytest.mark.parametrize(
    "spoil", [lambda file: file.write_bytes(file.read_bytes()[::-1]), lambda file: file.unlink()]
)
def test_a_file_that_is_damaged_or_lost_in_use_is_rebuilt(view, tmp_path, monkeypatch, spoil):
    monkeypatch.setattr(feature_cache, "ROWS_PER_FILE", 4)
    cached, batches = (
        CachedFeatures(LiveFeatures(view, trunk()), 4).fill(""),
        in_batches(np.arange(12), 3),
    )
    before = np.concatenate(list(cached.features(batches)))
    spoil(cached.folder / "00001.rows")
    np.testing.assert_array_equal(np.concatenate(list(cached.features(batches))), before)


def test_past_the_budget_the_same_features_are_computed_on_the_fly(view, tmp_path):
    first, second = (CachedFeatures(LiveFeatures(view, trunk(seed=seed)), 12) for seed in (0, 1))
    for each in (first, second):
        each.fill("", budget=1.5 * first.size)
    assert sum(file.stat().st_size for file in tmp_path.rglob("*.rows")) == first.size
    on_the_fly = next(second.features([np.arange(12)]))
    np.testing.assert_array_equal(on_the_fly, next(second.fill("").features([np.arange(12)])))


def test_a_damaged_dataset_in_the_cache_is_rebuilt(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("DCAM_CACHE_DIR", str(tmp_path))
    next(open_data(photos).folder.glob("test*")).write_bytes(b"cut")
    assert len(open_data(photos).split("test")) == 12
