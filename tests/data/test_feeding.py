import io

import keras
import numpy as np
import pytest
from PIL import Image, ImageOps

from dcam.biases import simulated
from dcam.data import images
from dcam.data.feeding import AS_KERAS_LOADS, Feeding
from dcam.data.labels import read_class_list
from dcam.data.working_copies import shrunk, working_copy

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("crop", [False, True])
@pytest.mark.parametrize("interpolation", ["bilinear", "nearest", "bicubic"])
def test_a_large_transparent_photo_in_a_dataset_is_fed_as_keras_loads_it(interpolation, crop, tmp_path):
    (tmp_path / "a").mkdir()
    Image.fromarray(RNG.integers(40, 216, (1101, 1500, 4), np.uint8)).save(file := tmp_path / "a/x.png")
    options = {"image_size": (40, 56), "interpolation": interpolation, "crop_to_aspect_ratio": crop}
    ((expected, _),) = keras.utils.image_dataset_from_directory(tmp_path, **options, verbose=False)
    feeding = AS_KERAS_LOADS.overruled({"interpolation": interpolation, "crop": crop})
    np.testing.assert_allclose(feeding.pixels(images.read_samples(file), (40, 56)), expected[0], atol=1e-3)
    copy = images.decode(working_copy(images.stored_form(file)[0], feeding, (40, 56)))
    assert max(copy.shape) == 1024
    np.testing.assert_allclose(feeding.pixels(copy, (40, 56)), np.clip(expected[0], 0, 255), atol=0.51)


def test_blur_does_to_a_working_copy_what_it_does_to_the_whole_photo():
    photo, blur = RNG.integers(0, 256, (1200, 1600, 3), np.uint8), simulated("blur")
    whole, small = (
        AS_KERAS_LOADS.pixels(blur.apply(x, 8), (32, 32))
        for x in (photo, shrunk(photo, AS_KERAS_LOADS, (32, 32), 1024))
    )
    assert np.abs(whole - small).mean() < 1


def test_a_model_of_large_inputs_gets_a_copy_with_room_for_every_pixel_that_it_reads():
    photo = RNG.integers(0, 256, (700, 2000, 3), np.uint8)
    small = shrunk(photo, AS_KERAS_LOADS, (300, 300), 1024)
    np.testing.assert_allclose(*(AS_KERAS_LOADS.pixels(x, (300, 300)) for x in (small, photo)), atol=0.51)


def test_a_lanczos_crop_is_that_of_teachable_machines_snippet():
    photo = np.asarray(Image.fromarray(RNG.integers(0, 256, (30, 50, 3), np.uint8)).resize((500, 300)))
    expected = ImageOps.fit(Image.fromarray(photo), (64, 64), Image.Resampling.LANCZOS)
    found = Feeding(crop=True, interpolation="lanczos").pixels(photo, (64, 64))
    assert np.abs(found - np.asarray(expected)).mean() < 0.5


def test_a_box_follows_the_crop():
    assert Feeding(crop=True).box_in_photo((0, 0.5, 1, 1), (100, 400), (8, 8)) == (0, 0.5, 1, 0.625)


@pytest.mark.parametrize(("transparency", "grey"), [("ignore", 7), ("white", 255), ("black", 0)])
def test_what_lies_under_transparency(transparency, grey):
    stored = io.BytesIO()
    Image.new("RGBA", (4, 4), (7, 7, 7, 0)).save(stored, "PNG")
    assert (
        images.decode(working_copy(stored.getvalue(), Feeding(transparency=transparency), (2, 2))) == grey
    ).all()


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("0 dog\r\n1 big cat\r\n", ["dog", "big cat"]),
        ("1: cat\n\n0: dog\n", ["dog", "cat"]),
        ("20 km/h\n30 km/h\n", ["20 km/h", "30 km/h"]),
        ("0\n1\n", ["0", "1"]),
        ("0.5\n1.5\n", ["0.5", "1.5"]),
    ],
)
def test_a_list_of_classes_may_be_numbered(text, classes, tmp_path):
    (tmp_path / "labels.txt").write_text(text)
    assert read_class_list(tmp_path / "labels.txt") == classes
