import numpy as np
import pytest
import scipy.ndimage

from dcam.biases import simulated

PHOTO = scipy.ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(60, 81, 3)), (2, 2, 0))
PHOTO = np.uint8(
    np.clip((PHOTO - np.percentile(PHOTO, 1)) / np.ptp(np.percentile(PHOTO, (1, 99))), 0, 1) * 255
)


@pytest.mark.parametrize(("name", "level"), [("blur", 25), ("defocus", 45), ("low_light", 3), ("fog", 1)])
def test_a_repair_undoes_most_of_its_fault(name, level):
    bias = simulated(name)
    degraded = bias.apply(PHOTO, level)
    before, after = (
        np.abs(each - PHOTO.astype(float)).mean() for each in (degraded, bias.restore(degraded, level))
    )
    assert after < 0.5 * before
