"""Which layer is mapped and where its cells lie, against a GradientTape and against where a spot is put."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops
from PIL import Image

import dcam
from tests.models.parts import (
    CLASSES,
    IMAGES,
    Group,
    body,
    chain,
    head,
    model_of,
    oracle,
    same,
    unchanged_copy,
)
from tests.support import request, serve

pytestmark = [pytest.mark.filterwarnings("error::UserWarning"), pytest.mark.usefixtures("seeded")]


def test_channels_first():
    front = body(data_format="channels_first")
    back = [layers.GlobalAveragePooling2D("channels_first"), layers.Dense(3, "softmax")]
    model, images = model_of(*front, *back, shape=(3, 32, 32)), IMAGES.transpose(0, 3, 1, 2)
    expected = oracle(front, back, lambda a: a.transpose(0, 2, 3, 1), images)
    same(dcam.grad_cam(model, images, CLASSES), expected)
    with pytest.raises(dcam.DcamError, match="channels last"):
        dcam.road.attribute(model, images, CLASSES)


@pytest.mark.parametrize(
    "turn",
    [
        lambda: layers.Permute((2, 1, 3)),
        lambda: lambda x: ops.flip(x, 1),
        lambda: chain(layers.Permute((2, 1, 3)), lambda x: ops.flip(x, 2), layers.Reshape((64, 6))),
        lambda: chain(layers.Reshape((64, 6)), layers.Permute((2, 1))),
        lambda: layers.Permute((3, 1, 2)),
    ],
)
@pytest.mark.slow
def test_a_rearranged_layer_is_mapped_and_trained_the_right_way_up(turn, photos):
    front, back = body(), [turn(), layers.Flatten(), layers.Dense(3, "softmax")]
    model = model_of(*front, *back)
    same(dcam.grad_cam(model, IMAGES, CLASSES), expected := oracle(front, back))
    same(unchanged_copy(model, photos, method="gradcam").explain(IMAGES, CLASSES).cams, expected)


def test_the_heads_of_attention_are_no_grid():
    front = [*body(), layers.Reshape((64, 6)), layers.Dense(8, "tanh")]
    back = [layers.Reshape((64, 2, 4), name="heads"), layers.Flatten(), layers.Dense(3, "softmax")]
    model = model_of(*front, *back)
    same(dcam.grad_cam(model, IMAGES, CLASSES), oracle(front, back, lambda a: a.reshape(4, 8, 8, 8)))
    with pytest.raises(dcam.DcamError, match="no grid over the picture"):
        dcam.grad_cam(model, IMAGES, layer="heads")


def test_the_photo_itself_is_never_the_default(tmp_path):
    rescale, *convolutions = body()
    model_of(*convolutions, layers.GlobalAveragePooling2D()).export(tmp_path, verbose=False)
    model = model_of(rescale, layers.RandomZoom(0.2), layers.TFSMLayer(str(tmp_path)), layers.Dense(3))
    with pytest.raises(dcam.DcamError, match="no learned features"):
        dcam.grad_cam(model, IMAGES)


def test_convolutions_hidden_behind_the_mapped_layer_are_named():
    rescale, first, second = body()
    model = model_of(rescale, first, Group([second, *head()], name="hidden"))
    with pytest.warns(UserWarning, match="no grid over the picture in 'hidden'"):
        dcam.grad_cam(model, IMAGES)


def _spot_finder(grouped):
    """Its map peaks wherever the picture is bright."""
    steps = [layers.Rescaling(1 / 255)]
    for side in (9, 9, 9):
        steps += [
            layers.Conv2D(2, side, activation="relu", kernel_initializer="ones"),
            layers.AveragePooling2D(2),
        ]
    back = [
        layers.GlobalAveragePooling2D(),
        layers.Dense(3, kernel_initializer=keras.initializers.Identity(1e-6)),
    ]
    return model_of(*([Group(steps)] if grouped else steps), *back, shape=(128, 128, 3))


SPOT = np.zeros((1, 128, 128, 3), np.uint8)
SPOT[0, 80:88, 40:48] = 255


def _peak(picture):
    return np.argwhere(picture == picture.max()).mean(axis=0)


@pytest.mark.parametrize("grouped", [False, True])
def test_an_unpadded_grid_is_put_where_it_belongs(grouped):
    model = _spot_finder(grouped)
    with pytest.warns(UserWarning, match="spans 22% to 78%"):
        assert dcam.grad_cam(model, SPOT, 0).shape == (1, 9, 9)
    np.testing.assert_allclose(
        _peak(dcam.grad_cam(model, SPOT, 0, full_size=True)[0]), (83.5, 43.5), atol=1.5
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The teacher scores near chance")
@pytest.mark.exhaustive
def test_overlays_and_the_served_model_know_the_box(cli, photos, tmp_path):
    (model := unchanged_copy(_spot_finder(False), photos, cam_layer="last")).save(tmp_path / "model")
    np.testing.assert_allclose(model.cam_box, np.array([28, 28, 100, 100]) / 128, atol=1e-3)
    Image.fromarray(SPOT[0]).save(tmp_path / "spot.png")
    cli(
        "explain", f"--model={tmp_path}/model", f"--out={tmp_path}/out", "--label=blue", tmp_path / "spot.png"
    )
    drawn = np.asarray(Image.open(tmp_path / "out/overlays/spot.png"), float).sum(axis=2)
    assert drawn[76, 43] > drawn[110, 28] + 100
    answers = serve(
        model.export(tmp_path / "served"), {"spot": request([(tmp_path / "spot.png").read_bytes()])}
    )
    np.testing.assert_allclose(answers["spot"]["cam_box"]["value"], [model.cam_box], atol=1e-6)


def test_a_crop_inside_the_model_is_followed():
    model = model_of(layers.Cropping2D(((16, 0), (0, 8))), layers.Resizing(32, 32), *body(), *head())
    with pytest.warns(UserWarning, match="50% to 100% of the image's height and 0% to 75%"):
        dcam.grad_cam(model, IMAGES)


def _random_block(rng, channels):
    """Returns layers that keep the grid upright."""
    padding, activation = str(rng.choice(["same", "valid"])), str(rng.choice(["relu", "tanh", "swish"]))
    convolve = layers.Conv2D(channels, 3, padding="same", activation=activation)
    gate = chain(layers.GlobalAveragePooling2D(keepdims=True), layers.Dense(channels, "sigmoid"))
    blocks = [
        [
            layers.Conv2D(
                channels, int(rng.integers(1, 4)), int(rng.integers(1, 3)), padding, activation=activation
            )
        ],
        [layers.SeparableConv2D(channels, 3, padding=padding), layers.BatchNormalization(), layers.ReLU()],
        [layers.ZeroPadding2D(1), layers.DepthwiseConv2D(3), layers.LayerNormalization()],
        [lambda x: x + convolve(x)],
        [lambda x: x * gate(x)],
        [Group([convolve, layers.Dropout(0.3)])],
        [keras.Sequential([convolve, layers.Dense(channels, activation)])],
        [layers.Permute((2, 1, 3)), convolve, layers.Permute((2, 1, 3))],
        [layers.MaxPooling2D(2, 1, padding)],
    ]
    return blocks[rng.integers(len(blocks))]


@pytest.mark.parametrize("seed", range(12))
def test_random_architectures_give_the_taped_map(seed):
    rng = np.random.default_rng(seed)
    keras.utils.set_random_seed(seed)
    images = IMAGES[:, : rng.choice([24, 32])]
    front = [layers.Rescaling(1 / 127.5, -1), layers.Conv2D(6, 3, padding="same", activation="tanh")]
    front += [layer for _ in range(rng.integers(1, 4)) for layer in _random_block(rng, 6)]
    pool = [layers.GlobalAveragePooling2D, layers.GlobalMaxPooling2D, layers.Flatten][rng.integers(3)]()
    last = layers.Dense(3, [None, "softmax", "sigmoid"][rng.integers(3)])
    back = [pool, *[layers.Dense(7, "tanh")] * rng.integers(2), last]
    model = model_of(*front, *back, shape=images.shape[1:])
    squash = [tf.nn.softmax] * (last.activation is keras.activations.linear)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*pass full_size=True")
        same(dcam.grad_cam(model, images, CLASSES), oracle(front, [*back, *squash], images=images))
