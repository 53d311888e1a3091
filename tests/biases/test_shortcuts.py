import numpy as np
import pytest
import scipy.ndimage
import scipy.stats

from dcam.biases import simulated
from dcam.data import scenes

SCENE = scenes.draw(0, np.random.default_rng(0))[0]


def hard_pictures(rng):
    """Black and white patterns, which a shrunken copy renders worst."""
    shape = rng.integers(5, 400, 2)
    rows, columns = np.indices(shape)
    period = rng.integers(1, 40)
    patterns = (
        rng.random(shape) < 0.5,
        (rows // period + columns // period) % 2,
        columns % period == 0,
        rows < 2,
    )
    return np.dstack(patterns[:3]).astype(np.uint8) * 255, np.dstack([patterns[3]] * 3).astype(np.uint8) * 255


@pytest.mark.parametrize("seed", range(12))
def test_blur_stays_within_one_grey_level_of_scipys(seed):
    level = (rng := np.random.default_rng(seed)).uniform(10, 120)
    for image in hard_pictures(rng):
        exact = scipy.ndimage.gaussian_filter(
            image.astype(float), level * max(image.shape) / 1000, axes=(0, 1)
        )
        assert np.abs(simulated("blur").apply(image, level) - exact).max() <= 1


@pytest.mark.parametrize(
    ("name", "mean", "most"),
    [
        ("defocus", 0.6, 6),
        ("motion_blur", 1.5, 50),
        ("fog", 0.4, 2),
        ("colour_temperature", 0.3, 0.51),
        ("pixelation", 0.3, 0.51),
    ],
)
def test_a_shortcut_stays_near_its_formula(name, mean, most):
    bias = simulated(name)
    for shift in range(8):  # A streak's direction and the fog's patches depend on the photo.
        image = np.roll(SCENE, 9 * shift, 1)[: 224 - 15 * shift]
        for level in (bias.strongest / 2, bias.strongest):
            gaps = np.abs(
                bias.apply(image, level) - bias.degrade(image.astype(np.float32), level).clip(0, 255)
            )
            assert gaps.mean() < mean and gaps.max() < most


@pytest.mark.parametrize("shape", [(600, 1), (1, 600), (700, 650)])
def test_the_longest_streak_keeps_white_white(shape):
    for shade in range(248, 256):
        assert (simulated("motion_blur").apply(np.full((*shape, 3), shade, np.uint8), 500) == shade).all()


@pytest.mark.parametrize(("name", "level"), [("noise", 40), ("low_light", 5)])
def test_looked_up_noise_has_the_formulas_distribution_and_no_pattern(name, level):
    for shade in (20, 128, 250):
        image, bias = np.full((150, 150, 3), shade, np.uint8), simulated(name)
        quick = bias.apply(image, level)
        exact = np.rint(bias.degrade(image.astype(np.float32), level)).clip(0, 255)
        assert scipy.stats.ks_2samp(quick.ravel(), exact.ravel()).statistic < 0.015
        assert abs(np.corrcoef(quick.ravel()[1:], quick.ravel()[:-1])[0, 1]) < 0.02
