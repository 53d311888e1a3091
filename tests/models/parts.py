"""Parts for small models, and Grad-CAM by a plain GradientTape."""

import functools
import warnings

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import dcam

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3)).astype("float32")
IMAGES[0, :10, :14], IMAGES[1, 18:, :12], IMAGES[2, :12, 20:], IMAGES[3, 8:20, 8:] = 255, 0, 200, 30
CLASSES = np.array([0, 2, 1, 2])


def chain(*steps):
    return lambda x: functools.reduce(lambda tensor, step: step(tensor), steps, x)


def model_of(*steps, shape=(32, 32, 3)):
    return keras.Model(start := keras.Input(shape), chain(*steps)(start))


def body(**options):
    return [
        layers.Rescaling(1 / 127.5, -1),
        *(layers.Conv2D(n, 3, 2, "same", activation="relu", **options) for n in (8, 6)),
    ]


def head(units=3, activation="softmax"):
    return [layers.GlobalAveragePooling2D(), layers.Dense(units, activation)]


class Group(layers.Layer):
    """A custom layer, whose inside dcam cannot see."""

    def __init__(self, steps, **kwargs):
        super().__init__(**kwargs)
        self.steps = steps

    def build(self, shape):
        chain(*self.steps)(tf.zeros((1, *shape[1:])))

    def call(self, x):
        return chain(*self.steps)(x)


def scaled(evidence):
    top = evidence.max(axis=(1, 2), keepdims=True)
    assert (top > 0).any(), "an empty map would prove nothing"
    return np.maximum(evidence, 0) / np.where(top > 0, top, 1)


def oracle(front, back, upright=lambda array: array, images=IMAGES, classes=CLASSES):
    activations = tf.convert_to_tensor(chain(*front)(images))
    with tf.GradientTape() as tape:
        tape.watch(activations)
        score = tf.gather(chain(*back)(activations), classes, batch_dims=1)
    weights = upright(tape.gradient(score, activations).numpy()).mean(axis=(1, 2), keepdims=True)
    return scaled((weights * upright(activations.numpy())).sum(axis=3))


same = functools.partial(np.testing.assert_allclose, atol=2e-3)


def unchanged_copy(model, photos, **options):
    """At this learning rate, the debiased model must still be the user's."""
    settings = {"preset": "smoke", "recipe": "paper", "epochs": 1, "levels": [2]}
    if "recipe" not in options:
        settings["level_units"] = 8
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The teacher scores near chance")
        return dcam.debias(model, photos, learning_rate=1e-12, **settings | options)
