import numpy as np
import pytest
import scipy.ndimage

import dcam
from dcam.biases import simulated

BLUR = simulated("blur")


@pytest.mark.parametrize("shape", [(125, 250), (250, 60)])
@pytest.mark.parametrize("level", [8, 32])
def test_sigma_is_a_share_of_the_longer_side(shape, level):
    image = np.random.default_rng(0).integers(0, 2, (*shape, 3), np.uint8) * 255
    expected = scipy.ndimage.gaussian_filter(image.astype(float), level / 4, axes=(0, 1))
    np.testing.assert_allclose(BLUR.apply(image, level), expected, atol=0.55 if level == 8 else 1)


def test_level_zero_changes_nothing():
    image = np.random.default_rng(0).integers(0, 256, (9, 7, 3), np.uint8)
    np.testing.assert_array_equal(BLUR.apply(image, 0), image)


def test_levels():
    assert simulated(**simulated("blur", [20, 5]).config()).levels == (0, 5, 20)
    assert [BLUR.few_levels(count) for count in (0, 1, 2)] == [[8, 16, 24, 32], [32], [16, 32]]
    for levels in ([0], [-1, 8], [float("nan")], [1e9]):
        with pytest.raises(dcam.DcamError, match="levels of blur"):
            simulated("blur", levels)
