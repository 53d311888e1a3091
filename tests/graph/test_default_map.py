import keras
import numpy as np
import pytest
from keras import layers
from PIL import Image

import dcam
from tests.support import read_csv


def averaging(*steps, size):
    """Each convolution takes the mean of its window, so that brightness alone drives the last layer."""
    model = keras.Sequential([keras.Input((size, size, 3)), layers.Rescaling(1 / 255), *steps])
    for layer in model.layers:
        if isinstance(layer, layers.Conv2D):
            layer.kernel.assign(np.ones(layer.kernel.shape) / np.prod(layer.kernel.shape[:3]))
    return model


def test_a_coarse_last_grid_gives_way_to_one_that_reaches_the_object():
    pairs = [
        x
        for n in range(6)
        for x in (layers.Conv2D(1, 3, activation="relu"), layers.MaxPooling2D(name=f"p{n}"))
    ]
    mine = averaging(*pairs, layers.Flatten(), last := layers.Dense(1, "sigmoid"), size=256)
    last.set_weights([np.full((4, 1), 3000), np.array([-4])])
    photo = np.zeros((256, 256, 3), np.uint8)
    photo[210:250, 10:50] = 255
    model = dcam.load(mine)
    assert (model.card.layer, model.card.method) == ("p3", "layercam")
    heat = dcam.overlay(photo, model.explain([photo]).cams[0], model.cam_box, opacity=1, colour_map="gray")
    assert heat[210:250, 10:50].max() > 200 and heat[:128].max() == 0
    assert dcam.load(mine, cam_layer="last").explain([photo]).cams.shape == (1, 2, 2)
    with pytest.warns(UserWarning, match="full_size"):
        assert dcam.grad_cam(mine, photo[None]).shape == (1, 2, 2)


def test_a_flattening_head_gets_a_map_and_an_empty_one_is_counted(cli, tmp_path):
    mine = averaging(
        layers.Conv2D(1, 4, 4, activation="relu"), layers.Flatten(), last := layers.Dense(2), size=32
    )
    last.set_weights([np.c_[np.repeat([0.2, -0.3], 32), np.zeros(64)], np.zeros(2)])
    mine.save(tmp_path / "mine.keras")
    (tmp_path / "photos").mkdir()
    photo = np.zeros((32, 32, 3), np.uint8)
    Image.fromarray(photo).save(tmp_path / "photos/black.png")
    photo[:16] = 255
    Image.fromarray(photo).save(tmp_path / "photos/top.png")
    assert not dcam.grad_cam(mine, photo[None]).any()
    printed = cli(
        "explain", f"--model={tmp_path}/mine.keras", f"--out={tmp_path}/out", tmp_path / "photos"
    ).err
    assert "the head flattens" in printed and "warning: 1 of 2 maps are empty" in printed
    assert [row["empty_map"] for row in read_csv(tmp_path / "out/explanations.csv")] == ["True", "False"]
    np.testing.assert_array_equal(np.load(tmp_path / "out/cams.npz")["cams"][1, :, 0], [1] * 4 + [0] * 4)


def test_a_padding_layer_is_never_mapped():
    steps = [layers.Conv2D(2, 16, 16), layers.ZeroPadding2D(((0, 1), (0, 1))), layers.Conv2D(2, 3)]
    mine = averaging(*steps, layers.Flatten(), layers.Dense(2), size=32)
    assert dcam.grad_cam(mine, np.ones((1, 32, 32, 3))).shape == (1, 2, 2)
