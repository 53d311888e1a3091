import keras
import numpy as np
import pytest

import dcam
from dcam.biases import simulated
from dcam.data import feature_cache
from dcam.data.feature_cache import CachedFeatures
from dcam.data.features import LiveFeatures, Trunk, View, in_batches
from dcam.data.sources import open_data


def trunk(scale=1.0, seed=0, size=8):
    convolution = keras.layers.Conv2D(4, 3, kernel_initializer=keras.initializers.GlorotUniform(seed))
    start = keras.Input((size, size, 3))
    return Trunk(keras.Model(start, convolution(keras.layers.Rescaling(scale)(start))))


@pytest.fixture
def view(photos):
    return View(open_data(photos).split("test"), simulated("blur"), np.linspace(0, 32, 12, dtype=np.float32))


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e6])
def test_cached_features_equal_live_ones_at_any_magnitude(view, tmp_path, scale, monkeypatch):
    monkeypatch.setattr(feature_cache, "ROWS_PER_FILE", 5)
    frozen, batches = trunk(scale), in_batches(np.random.default_rng(0).permutation(12), 5)
    live = np.concatenate(list(LiveFeatures(view, frozen).features(batches)))
    cached = np.concatenate(
        list(CachedFeatures(LiveFeatures(view, frozen), tmp_path, 4).fill("").features(batches))
    )
    np.testing.assert_allclose(cached, live, atol=5e-4 * np.abs(live).max(), rtol=0)


def test_the_trunk_runs_once_and_again_only_for_a_cut_file(view, tmp_path, monkeypatch):
    monkeypatch.setattr(feature_cache, "ROWS_PER_FILE", 4)
    frozen, seen = trunk(), []
    run = frozen.run
    frozen.run = lambda images: (seen.append(len(images)), run(images))[1]
    for _ in range(2):
        list(CachedFeatures(LiveFeatures(view, frozen), tmp_path, 4).fill("").features([np.arange(12)]))
    assert sum(seen) == 12
    next(tmp_path.rglob("*.rows")).write_bytes(b"cut")
    CachedFeatures(LiveFeatures(view, frozen), tmp_path, 4).fill("")
    assert sum(seen) == 16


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
        CachedFeatures(LiveFeatures(view, trunk()), tmp_path, 4).fill("")


def test_batches_cover_all_and_none_is_single():
    for count in range(2, 70):
        for size in (2, 3, 32):
            batches = in_batches(np.arange(count), size)
            assert np.concatenate(batches).tolist() == list(range(count))
            assert all(2 <= len(batch) <= max(size, 3) for batch in batches)
