import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

import dcam
from dcam.road import removal


def direct(image, keep):
    """The paper's system, with its rows renormalised at the border, by LU."""
    bands = [
        scipy.sparse.diags([1.0, 2.0, 1.0], [-1, 0, 1], (side, side)) if side > 1 else [[2.0]]
        for side in keep.shape
    ]
    weights = (scipy.sparse.kron(*bands) - 4 * scipy.sparse.eye(keep.size)).tocsr()
    weights = (scipy.sparse.diags(1 / np.ravel(weights.sum(axis=1))) @ weights).tocsr()
    pixels, gone = image.reshape(keep.size, -1).astype(float), ~keep.ravel()
    if gone.any():
        system = scipy.sparse.eye(gone.sum()) - weights[gone][:, gone]
        pixels[gone] = scipy.sparse.linalg.splu(system.tocsc()).solve(weights[gone][:, ~gone] @ pixels[~gone])
    return pixels.reshape(image.shape)


@pytest.mark.parametrize(
    "shape",
    [
        (1, 2, 1),
        (1, 300, 2),
        (97, 1, 1),
        (2, 2, 3),
        (5, 7, 4),
        (32, 32, 3),
        (33, 65, 1),
        (3, 200, 1),
        (129, 101, 1),
    ],
)
@pytest.mark.slow
def test_linear_imputation_is_the_direct_solve(shape):
    rng, size = np.random.default_rng(0), shape[:2]
    masks = []
    for cells in (1, 2, 7):
        ranks = removal.ranks(rng.random((1, *np.minimum(size, cells))), size, rng)[0]
        masks += [
            ranks < max(1, count)
            for count in (1, 2, 3, 10, *(ranks.size * np.array([0.01, 0.1, 0.5, 0.9, 1])))
        ]
    images = rng.random((len(masks), *shape), np.float32).round()
    filled = dcam.road.impute(images, np.array(masks), noise=0)
    for image, keep, ours in zip(images, masks, filled, strict=True):
        np.testing.assert_allclose(ours, direct(image, keep), atol=1e-3, rtol=0)
        np.testing.assert_array_equal(ours[keep], image[keep])
    np.testing.assert_array_equal(dcam.road.impute(images[5:6], masks[5][None], noise=0)[0], filled[5])


def test_noise_is_seeded_and_only_on_removed_pixels():
    rng = np.random.default_rng(0)
    images, keep = rng.random((30, 40, 50, 3)), rng.random((30, 40, 50)) < 0.5
    before, plain = images.copy(), dcam.road.impute(images, keep, 0)
    first, again, other = (dcam.road.impute(images, keep, seed=seed) - plain for seed in (1, 1, None))
    assert (first == again).all() and (first != other).any() and (images == before).all()
    assert not first[keep].any() and first[~keep].std() == pytest.approx(0.01, rel=0.02)


def test_nothing_kept_is_mid_grey_and_fixed_is_the_images_own_mean():
    images, keep = np.random.default_rng(0).random((2, 3, 5, 2), np.float32), np.zeros((2, 3, 5), bool)
    keep[0, 1, 1] = True
    assert (dcam.road.impute(images, keep, 0)[1] == 0.5).all()
    fixed = dcam.road.impute(images, keep, method="fixed")
    np.testing.assert_allclose(fixed[:, 0, 0], images.mean(axis=(1, 2)), rtol=1e-6)
    assert (fixed[0, 1, 1] == images[0, 1, 1]).all()
    assert dcam.road.impute(images[:0], keep[:0]).shape == (0, 3, 5, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"images": np.full((1, 2, 2, 3), 200.0)}, "scale 0 to 1"),
        ({"images": np.ones((1, 2, 2, 3), np.uint8)}, "divide by 255"),
        ({"images": np.full((1, 2, 2, 3), np.nan)}, "nan"),
        ({"images": np.ones((2, 2, 3))}, "shape"),
        ({"keep": np.ones((1, 2, 3), bool)}, "keep must be"),
        ({"keep": np.ones((1, 2, 2))}, "keep must be booleans"),
        ({"noise": -1}, "noise"),
        ({"seed": -1}, "seed"),
    ],
)
def test_mistakes_are_named(change, message):
    with pytest.raises(dcam.DcamError, match=message):
        dcam.road.impute(**{"images": np.ones((1, 2, 2, 3)), "keep": np.ones((1, 2, 2), bool), **change})


@pytest.mark.slow
def test_the_gan_learns_to_beat_a_fixed_fill():
    rng = np.random.default_rng(0)
    images = np.stack([removal.upsampled(rng.random((40, 3, 3)), (13, 11)) for _ in range(2)], axis=3)
    keep = rng.random((8, 13, 11)) < 0.5
    gain, fixed = (
        dcam.road.train_gain(images[8:], 120)(images[:8], keep),
        dcam.road.impute(images[:8], keep, method="fixed"),
    )
    np.testing.assert_allclose(gain[keep], images[:8][keep], atol=1e-6)
    assert np.square(gain - images[:8]).mean() < np.square(fixed - images[:8]).mean() / 2
