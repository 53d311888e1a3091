import random

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import dcam
from dcam.data.arrays import open_arrays
from dcam.registries import BACKBONES
from tests.support import small_classifier

GREY = np.random.default_rng(0).integers(0, 256, (10, 8, 8), np.uint8)
PHOTOS, LABELS = GREY[..., None].repeat(3, axis=3), np.arange(10) % 2


@pytest.mark.parametrize(
    "make",
    [
        lambda: list(zip(PHOTOS, LABELS, strict=True)),
        lambda: tf.data.Dataset.from_tensor_slices((GREY, LABELS)).batch(4),
        lambda: tf.data.Dataset.from_tensor_slices((GREY[..., None], LABELS)),
        lambda: (np.float32(PHOTOS), pd.DataFrame(np.eye(2)[LABELS])),
    ],
)
def test_the_same_photos_in_other_forms(make):
    assert open_arrays(make(), None).fingerprint == open_arrays((PHOTOS, LABELS), None).fingerprint


@pytest.mark.parametrize("form", [list, np.array, pd.Series])
@pytest.mark.parametrize("labels", [[0, 1, None], [0, 1, np.nan], ["a", "b", None], ["a", "b", np.nan]])
def test_a_missing_label_is_refused(labels, form):
    with pytest.raises(dcam.DcamError, match="label 2 of data"):
        open_arrays((PHOTOS[:3], form(labels)), None)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (np.zeros((64, 64, 3), np.uint8), r"pass \[image\]"),
        (PHOTOS / 255 * 4.7 - 2.1, "not scaled for a model"),
        (PHOTOS / 255, "not scaled for a model"),
        (np.zeros((1, 1, 70_000, 3), np.uint8), "65,535 pixels a side"),
    ],
)
def test_debias_and_explain_refuse_the_same_arrays(images, cause):
    for call in (lambda: open_arrays(images, None), lambda: dcam.load(small_classifier()).explain(images)):
        with pytest.raises(dcam.DcamError, match=cause):
            call()


def test_too_many_photos_are_refused_before_any_is_read():
    with pytest.raises(dcam.DcamError, match="over 1,000,000"):
        open_arrays(np.broadcast_to(np.nan, (1_000_001, 8, 8, 3)), None)


def test_random_weights_repeat_and_leave_the_callers_generators_alone():
    def weights_and_draws(seed, builds):
        random.seed(seed), np.random.seed(seed), tf.random.set_seed(seed)
        tiny = BACKBONES["tiny"]
        weights = tiny.trunk_and_tail(tiny.starting_weights("none"))[0].get_weights()[0] if builds else None
        return weights, (random.random(), np.random.random(), float(tf.random.uniform(())))

    (first, draws), (second, _) = weights_and_draws(1, True), weights_and_draws(2, True)
    assert np.array_equal(first, second) and draws == weights_and_draws(1, False)[1]
