import io
import itertools

import numpy as np
import pytest
import scipy.ndimage
from PIL import Image

import dcam
from dcam.biases import BIASES, chosen, simulated
from dcam.commands.flags.data import parse_levels
from dcam.data import scenes
from dcam.data.sources import open_data
from dcam.features.live import View

SCENE = scenes.draw(0, np.random.default_rng(0))[0]
GREY = np.full((200, 250, 3), 128, np.uint8)


def distance(first, second):
    return np.abs(first.astype(float) - second).mean()


def test_a_cameras_harm_grows_on_average_though_its_faults_are_drawn():
    bias, photos = simulated("camera"), [np.roll(SCENE[::4, ::4], shift, 1) for shift in range(40)]
    harms = [
        np.mean([distance(bias.apply(each, level), each) for each in photos]) for level in (0, 0.1, 0.4, 1)
    ]
    assert harms[0] == 0 and all(a < b for a, b in itertools.pairwise(harms))


@pytest.mark.parametrize("name", [name for name in BIASES if name != "camera"])
def test_zero_is_a_no_op_and_harm_grows_from_it_without_a_jump(name):
    bias, before = simulated(name), SCENE.copy()
    np.testing.assert_array_equal(bias.apply(SCENE, 0), before)
    for side in bias.sides.values() or [bias.levels]:
        levels = sorted(filter(None, side), key=abs)
        harms = [distance(bias.apply(SCENE, level), before) for level in (levels[-1] / 1000, *levels)]
        assert all(a < b for a, b in itertools.pairwise(harms)) and harms[0] < harms[-1] / 5
    np.testing.assert_array_equal(SCENE, before)
    np.testing.assert_array_equal(
        bias.apply(SCENE, bias.strongest), simulated(**bias.config()).apply(SCENE, bias.strongest)
    )


@pytest.mark.parametrize("name", BIASES)
@pytest.mark.parametrize("shape", [(1, 1), (3, 41), (41, 2)])
def test_any_shape_at_the_limits(name, shape):
    bias, image = simulated(name), SCENE[: shape[0], : shape[1]]
    for level in (1e-30, bias.limits[1]):
        result = bias.apply(image, level)
        assert (result.shape, result.dtype) == (image.shape, np.uint8)


@pytest.mark.parametrize(("name", "variance"), [("motion_blur", 25**2 / 12), ("defocus", 25**2 / 2)])
def test_a_point_spreads_as_a_streak_or_a_disc_of_that_size(name, variance):
    point = np.zeros((101, 250, 3), np.float32)
    point[50, 125] = 1
    spread = simulated(name).degrade(point, 100)[..., 0]
    rows, columns = np.indices(spread.shape)
    assert scipy.ndimage.center_of_mass(spread) == pytest.approx((50, 125), abs=0.01)
    assert (spread * ((rows - 50) ** 2 + (columns - 125) ** 2)).sum() == pytest.approx(variance, rel=0.04)


def test_pixelation_is_the_mean_of_each_block():
    image = np.random.default_rng(0).integers(0, 256, (30, 50, 3), np.uint8)
    means = image.reshape(6, 5, 10, 5, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(
        simulated("pixelation").apply(image, 100), means.repeat(5, 0).repeat(5, 1), atol=0.51
    )


def test_jpeg_level_five_is_quality_ten():
    Image.fromarray(SCENE).save(buffer := io.BytesIO(), "JPEG", quality=10)
    np.testing.assert_array_equal(simulated("jpeg").apply(SCENE, 5), Image.open(buffer))


def test_noise_darkness_and_fog_have_their_units():
    assert simulated("noise").apply(GREY, 20).std() == pytest.approx(20, rel=0.02)
    light = (simulated("low_light").apply(GREY, 3) / 128) ** 2.2
    assert light.mean() == pytest.approx(1 / 8, rel=0.02) and light.std() > 0.01
    depth = -np.log(1 - simulated("fog").apply(0 * GREY, 1) / 220)
    assert depth.mean() == pytest.approx(1, rel=0.15)


def test_a_mixture_gives_each_photo_one_bias(photos):
    mixture, some = (
        chosen("blur, fog", parse_levels(["fog=2", "blur=10", "20"])),
        open_data(photos).split("test"),
    )
    assert mixture.span == ([0, 0], [20, 2])
    levels = mixture.draw_levels(some, np.random.default_rng(0))
    assert ((levels > 0).sum(axis=1) == 1).all() and (levels > 0).sum(axis=0).tolist() == [6, 6]
    for position, row in enumerate(levels):
        alone = mixture.components[row.argmax()].render(some[position], row.max())
        np.testing.assert_array_equal(mixture.render(some[position], row), alone)


def test_the_cache_tells_functions_of_one_name_apart(photos):
    some = open_data(photos).split("test")
    views = [View(some, simulated(lambda x, level, k=k: x + k * level, [9]), np.ones(12)) for k in (1, 1, 2)]
    assert views[0].key() == views[1].key() != views[2].key()


@pytest.mark.parametrize(
    ("named", "levels", "message"),
    [
        ("blur,blur", None, "none twice"),
        ("blur,fog", [1], "whose they are"),
        ("blur", {"fog": [1]}, "levels names fog"),
        (lambda image, level: image, None, "needs levels"),
        (lambda image, level: image[1:], [1], "in the image's shape"),
        (lambda image, level: image * np.nan, [1], "finite"),
    ],
)
def test_mistakes_are_named(named, levels, message):
    with pytest.raises(dcam.DcamError, match=message):
        chosen(named, levels)


def test_preview(cli, refusal, photos, tmp_path):
    cli("preview", f"--out={tmp_path}/a.png", "--bias=low_light", "--levels=6", photos / "red" / "00.png")
    picture = dcam.read_image(tmp_path / "a.png")
    left, right = np.array_split(picture, 2, axis=1)
    assert left.mean() > right.mean() + 10
    assert "does not exist yet" in refusal("preview", f"--out={tmp_path}/a.png")
    assert "gone.jpg" in refusal("preview", f"--out={tmp_path}/b.png", tmp_path / "gone.jpg")
