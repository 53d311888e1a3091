import gc
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import dcam
from tests.support import small_classifier, taped_cam

pytestmark = pytest.mark.filterwarnings("ignore:.*pass full_size=True")
IMAGES = np.random.default_rng(0).uniform(0, 255, (4, 16, 16, 3)).astype("float32")
CLASSES = np.array([0, 2, 1, 2])


def parts(units=3, pooled=False):
    """Preprocessing with a nested body, and the layers of a head that returns logits."""
    keras.utils.set_random_seed(1)
    start = keras.Input((None, None, 3))
    inner = keras.Model(
        start,
        layers.Conv2D(6, 3, 2, activation="relu", name="top")(layers.Conv2D(5, 3, name="low")(start)),
        name="body",
    )
    front = keras.Sequential(
        [keras.Input((16, 16, 3)), layers.RandomRotation(0.3), layers.Rescaling(1 / 64, -2), inner]
    )
    squeeze = layers.GlobalAveragePooling2D() if pooled else layers.Flatten()
    head = keras.Sequential(
        [keras.Input((6, 6, 6)), squeeze, layers.Dropout(0.5), layers.Dense(7, "tanh"), layers.Dense(units)]
    )
    return front, head


def expected(front, head, squash=tf.nn.softmax, classes=CLASSES):
    cams = taped_cam(
        lambda x: front(x, training=False),
        lambda a: tf.gather(squash(head(a)), classes, batch_dims=1),
        IMAGES,
    )
    assert np.any(cams)
    return cams


def fused_into_dense(front, head, activation):
    last = layers.Dense(head.layers[-1].units, activation)
    model = keras.Sequential([keras.Input((16, 16, 3)), front, *head.layers[:-1], last])
    last.set_weights(head.layers[-1].get_weights())
    return model


class Subclassed(keras.Model):
    def __init__(self, front, head):
        super().__init__()
        self.front, self.head = front, head

    def call(self, x):
        return keras.ops.softmax(self.head(self.front(x, training=False)))


def functional(front, head, *last):
    x = start = keras.Input((16, 16, 3))
    for layer in (front, head, *last):
        x = layer(x)
    return keras.Model(start, x)


@pytest.mark.parametrize(
    "build",
    [
        functional,
        Subclassed,
        lambda *both: fused_into_dense(*both, "softmax"),
        lambda *both: functional(*both, layers.Softmax()),
        lambda *both: functional(*both, layers.Activation("log_softmax")),
        lambda *both: functional(*both, layers.Activation("softmax"), layers.Activation("linear")),
        lambda *both: functional(*both, layers.Lambda(tf.nn.softmax, output_shape=(3,))),
    ],
)
def test_any_way_of_building_a_model_gives_the_taped_map(build):
    front, head = parts()
    model = build(front, head)
    model.trainable = False
    before = np.asarray(model(IMAGES, training=False))
    cams = dcam.grad_cam(model, IMAGES, CLASSES)
    assert cams.dtype == np.float32
    np.testing.assert_allclose(cams, expected(front, head), atol=1e-4)
    np.testing.assert_array_equal(model(IMAGES, training=False), before)


def test_logit_scores_sigmoid_outputs_and_the_default_class():
    front, head = parts()
    softmax, sigmoid = (fused_into_dense(front, head, name) for name in ("softmax", "sigmoid"))
    np.testing.assert_allclose(
        dcam.grad_cam(softmax, IMAGES, CLASSES, score="logit"), expected(front, head, tf.identity), atol=1e-4
    )
    np.testing.assert_allclose(
        dcam.grad_cam(sigmoid, IMAGES, CLASSES), expected(front, head, tf.sigmoid), atol=1e-4
    )
    predicted = np.argmax(softmax(IMAGES, training=False), axis=1)
    np.testing.assert_allclose(
        dcam.grad_cam(softmax, IMAGES), expected(front, head, classes=predicted), atol=1e-4
    )


@pytest.mark.parametrize("activation", ["sigmoid", None])
def test_a_single_unit_has_two_classes(activation):
    front, head = parts(units=1)
    both = expected(front, head, lambda z: tf.sigmoid(tf.concat([-z, z], 1)), CLASSES % 2)
    np.testing.assert_allclose(
        dcam.grad_cam(fused_into_dense(front, head, activation), IMAGES, CLASSES % 2), both, atol=1e-4
    )


def test_a_saturated_model_keeps_its_map_and_new_weights_are_seen():
    front, head = parts(pooled=True)
    model = fused_into_dense(front, head, "softmax")
    calm = dcam.grad_cam(model, IMAGES, 0)
    model.layers[-1].bias.assign([500, 0, 0])  # The rivals' shares among themselves stay as they were.
    assert (np.asarray(model(IMAGES, training=False))[:, 0] == 1).all() and calm.any()
    np.testing.assert_allclose(dcam.grad_cam(model, IMAGES, 0), calm, atol=1e-5)
    model.layers[-1].kernel.assign(-model.layers[-1].kernel)
    assert np.abs(dcam.grad_cam(model, IMAGES, 0) - calm).max() > 0.5


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16", "float16"])
def test_half_precision(policy):
    images, full = np.tile(IMAGES, (1, 2, 2, 1)), small_classifier()
    keras.config.set_dtype_policy(policy)
    try:
        half = small_classifier()
    finally:
        keras.config.set_dtype_policy("float32")
    half.set_weights(full.get_weights())
    cams = dcam.grad_cam(half, images, CLASSES)
    assert cams.dtype == np.float32 and cams.any()
    np.testing.assert_allclose(cams, dcam.grad_cam(full, images, CLASSES), atol=0.08)


def test_a_named_layer_with_a_skip_connection_around_it():
    keras.utils.set_random_seed(0)
    start, inner = keras.Input((16, 16, 3)), layers.Conv2D(3, 3, padding="same", name="inner")
    head = keras.Sequential([layers.Conv2D(4, 3, 2, activation="tanh"), layers.Flatten(), layers.Dense(3)])
    model, images = keras.Model(start, head(inner(start) + start)), IMAGES / 255
    plain = taped_cam(
        inner, lambda a: tf.gather(tf.nn.softmax(head(a + images)), CLASSES, batch_dims=1), images
    )
    np.testing.assert_allclose(dcam.grad_cam(model, images, CLASSES, "inner"), plain, atol=1e-4)


def test_layers_by_name_path_object_and_nested_model():
    front, head = parts()
    model = functional(front, head)
    for layer in ("low", "body/low", front.layers[-1].get_layer("low")):
        assert dcam.grad_cam(model, IMAGES, layer=layer).shape == (4, 14, 14)
    assert dcam.grad_cam(model, IMAGES, layer="body").shape == (4, 6, 6)
    for layer in ("nowhere", head.layers[-1].name, layers.Conv2D(1, 1)):
        with pytest.raises(dcam.DcamError, match=r"candidates.*body/top.*body/low"):
            dcam.grad_cam(model, IMAGES, layer=layer)


def test_a_head_of_one_cell_is_not_the_default_layer():
    pool = layers.GlobalAveragePooling2D(keepdims=True)
    model = keras.Sequential([parts()[0], pool, layers.Conv2D(3, 1, activation="softmax"), layers.Flatten()])
    model(IMAGES)
    assert dcam.grad_cam(model, IMAGES).shape == (4, 6, 6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"images": IMAGES[0]}, "shape"),
        ({"images": IMAGES * np.nan}, "NaN"),
        ({"classes": -1}, "from 0 to 2"),
        ({"score": "odds"}, "unknown score"),
        ({"method": "best"}, "unknown method"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(dcam.DcamError, match=message):
        dcam.grad_cam(functional(*parts()), **{"images": IMAGES, **arguments})


def test_the_compiled_explainer_does_not_keep_a_model_alive():
    model = functional(*parts())
    dcam.grad_cam(model, IMAGES)
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None
