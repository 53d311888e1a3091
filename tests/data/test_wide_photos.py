"""Photos of 16 bits, and files of several frames."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import dcam
from dcam.data.sources import open_data

pytestmark = pytest.mark.filterwarnings("ignore:16-bit photos")


def frames(root, ranges, count=1):
    rng = np.random.default_rng(0)
    for name, (low, high) in ranges.items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(rng.integers(low, high + 1, (32, 32), np.uint16)).save(
                root / name / f"{number}.png"
            )
    return sorted(root.glob("*/*"))


def test_a_set_shares_one_scale_and_a_hot_pixel_does_not_change_it(teacher, tmp_path):
    files = frames(tmp_path, {"bright": (0, 4095), "dim": (0, 900)})
    stored = np.stack([np.array(Image.open(file)) for file in files])
    stored[0, 0, 0] = 65535
    Image.fromarray(stored[0]).save(files[0])
    np.testing.assert_array_equal(dcam.load(teacher).resized(files)[..., 0], (stored // 16).clip(0, 255))


@pytest.mark.slow
def test_thermal_frames_stop_until_their_range_is_given_and_the_model_keeps_it(cli, refusal, tmp_path):
    files = frames(tmp_path / "p", {"cold": (7800, 8000), "warm": (8100, 8300)}, 6)
    command = ["train", f"--data={tmp_path}/p", "--backbone=tiny", "--weights=none", "--image_size=32"]
    command += ["--recipe=paper", "--preset=smoke", "--level_units=8", "--levels=8", f"--out={tmp_path}/run"]
    assert "such as --value_range=780" in refusal(*command) and not (tmp_path / "run").exists()
    assert "LOW,HIGH" in refusal(*command, "--value_range=9,1")
    cli(*command, "--value_range=7800,8311")
    model = dcam.load(tmp_path / "run")
    np.testing.assert_array_equal(
        model.resized(files[:1])[0, ..., 0], (np.array(Image.open(files[0])) - 7800) // 2
    )
    served = tf.saved_model.load(model.export(tmp_path / "served"))
    answers = served.serving_default([file.read_bytes() for file in files])
    np.testing.assert_allclose(answers["probabilities"], model.explain(files).probabilities, atol=1e-5)
    with pytest.raises(dcam.DcamError, match="leaves 1 of 256 grey levels"):
        model.explain(frames(tmp_path / "other", {"dark": (0, 4095)}))


@pytest.mark.parametrize("suffix", [".tif", ".gif"])
def test_frames_that_are_left_out_are_counted(tmp_path, suffix):
    first, *others = (Image.new("RGB", (32, 32), colour) for colour in ("red", "green", "blue"))
    (folder := tmp_path / "p").mkdir()
    first.save(folder / f"stack{suffix}", save_all=True, append_images=others)
    others[0].save(folder / f"single{suffix}")
    assert "Frames left out: 2." in open_data(folder).remarks[0]
