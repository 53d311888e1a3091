"""Writes small models, and their answers, with whichever Keras is installed: python make.py FOLDER"""

import os
import sys

import keras
import numpy as np
from keras import applications, layers

VERSION = tuple(int(part) for part in keras.__version__.split(".")[:2])
IMAGES = np.random.RandomState(0).uniform(0, 255, (2, 16, 16, 3)).astype("float32")


def plain():
    first = layers.Conv2D(4, 3, activation="relu", input_shape=(16, 16, 3))
    middle = [layers.BatchNormalization(), layers.SeparableConv2D(4, 3), layers.LeakyReLU(0.1)]
    return keras.Sequential([first, *middle, layers.Flatten(), layers.Dense(3)])


def base():
    start = keras.Input((16, 16, 3))
    x = layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same")(start))
    shared = layers.DepthwiseConv2D(3, padding="same")
    x = layers.Add()([x, shared(layers.ReLU(6.0)(shared(x)))])
    model = keras.Model(start, layers.BatchNormalization()(x))
    model.layers[1].trainable = model.layers[2].trainable = False
    return model


def teachable():
    dense = [layers.Dense(4, name="dense_Dense1", input_shape=(4,)), layers.Dense(3, name="dense_Dense2")]
    body = keras.Sequential([base(), layers.GlobalAveragePooling2D()])
    return keras.Sequential([body, keras.Sequential(dense)])


def transfer(prepare=lambda x: x):
    start = keras.Input((16, 16, 3))
    return keras.Model(start, layers.Dense(3)(layers.GlobalMaxPooling2D()(base()(prepare(start)))))


def augmented(x):
    steps = [layers.RandomFlip(), layers.RandomRotation(0.1), layers.Rescaling(1 / 255)]
    return keras.Sequential([*steps, layers.Normalization(mean=[0.5, 0.4, 0.3], variance=[0.1, 0.2, 0.3])])(x)


MODELS = {"plain": plain, "teachable": teachable, "transfer": transfer}
if VERSION >= (2, 6):
    MODELS["augmented"] = lambda: transfer(augmented)
    MODELS["tf"] = lambda: transfer(applications.mobilenet_v2.preprocess_input)
    MODELS["caffe"] = lambda: transfer(applications.resnet50.preprocess_input)
    MODELS["torch"] = lambda: transfer(applications.densenet.preprocess_input)

for name, build in MODELS.items():
    model, rng = build(), np.random.RandomState(1)
    model.predict(IMAGES, verbose=0)
    ranges = [(0.5, 1.5) if w.ndim == 1 else (-0.3, 0.3) for w in model.get_weights()]
    model.set_weights([rng.uniform(*span, w.shape) for span, w in zip(ranges, model.get_weights())])  # noqa: B905
    model.compile("adam", "categorical_crossentropy")
    stem = os.path.join(sys.argv[1], f"{VERSION[0]}.{VERSION[1]}-{name}")
    np.save(stem + ".npy", model.predict(IMAGES, verbose=0))
    model.save(stem + ".h5")
    if (2, 13) <= VERSION < (3, 0) and name != "caffe":  # Keras 2 cannot zip the slice that swaps channels.
        model.save(stem + ".keras")
