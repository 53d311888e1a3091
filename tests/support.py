"""Small stand-ins that many tests share."""

import base64
import csv
import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from huggingface_hub import hf_hub_download as _hf_hub_download
from keras import layers

from dcam.models.backbones.backbone import Backbone
from dcam.models.pretrained import Source
from dcam.registries import BACKBONES

CHECKOUT = Path(__file__).parent.parent
TINY_STUDY = ["study1", "--data=scenes", "--backbone=tiny", "--weights=none", "--preset=smoke", "--epochs=3"]
PAPER_STUDY = [*TINY_STUDY, "--recipe=paper"]


def exhaustive(*cases):
    """Further cases of a test, which CI leaves out."""
    return [pytest.param(*(x if isinstance(x, tuple) else [x]), marks=pytest.mark.exhaustive) for x in cases]


def _tiny_body(size, with_head):
    x = images = keras.Input((size, size, 3))
    for name, stride in (("one", 4), ("two", 2), ("three", 1)):
        x = layers.BatchNormalization()(layers.Conv2D(12, 3, stride, "same")(x))
        x = layers.ReLU(name=name)(x)
    return keras.Model(images, x)


TINY_SOURCE = {"origin": "nowhere", "scaling": "tf", "size": 40, "licence": "none"}


class _Untrained(Source):
    name, suffix = "timm", ".none"

    def fetch(self, with_head):
        return None

    def load(self, model, file):
        raise ValueError("it has no weights")


def register_tiny_backbone():
    BACKBONES["tiny"] = Backbone("tiny", _tiny_body, (_Untrained(**TINY_SOURCE),), "one", "three")


def small_classifier(units=3, activation="softmax", channels=3):
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [
            keras.Input((32, 32, channels)),
            layers.Rescaling(1 / 127.5, -1),
            layers.Conv2D(8, 3, 2, "same", activation="relu", name="first"),
            layers.Conv2D(16, 3, 2, "same", activation="relu", name="second"),
            layers.Conv2D(16, 3, 1, "same", activation="relu", name="third"),
            layers.GlobalAveragePooling2D(),
            layers.Dropout(0.1),
            layers.Dense(units, activation=activation),
        ]
    )


def taped_cam(to_activations, to_score, images):
    """Grad-CAM as the paper of Selvaraju et al. states it."""
    activations = tf.convert_to_tensor(to_activations(images))
    with tf.GradientTape() as tape:
        tape.watch(activations)
        score = to_score(activations)
    alpha = tf.reduce_mean(tape.gradient(score, activations), axis=(1, 2), keepdims=True)
    cam = tf.nn.relu(tf.reduce_sum(alpha * activations, axis=-1))
    return tf.math.divide_no_nan(cam, tf.reduce_max(cam, axis=(1, 2), keepdims=True))


def randomise_batch_norms(model):
    rng = np.random.default_rng(0)
    for layer in model._flatten_layers():
        if isinstance(layer, layers.BatchNormalization):
            layer.set_weights([rng.uniform(0.5, 1.5, w.shape) for w in layer.get_weights()])


def serve(version, requests):
    command = [
        os.environ.get("DCAM_SERVING_PYTHON", sys.executable),
        CHECKOUT / "tests" / "export" / "session_client.py",
        version,
    ]
    result = subprocess.run(
        command, input=json.dumps(list(requests.values())), capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr[-2000:]
    return dict(zip(requests, json.loads(result.stdout), strict=True))


def request(files, signature="serving_default", **inputs):
    return {
        "signature": signature,
        "inputs": {"image_bytes": [base64.b64encode(f).decode() for f in files], **inputs},
    }


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def value(folder, variant, level, metric):
    rows = read_csv(folder / "results.csv")
    (row,) = (r for r in rows if (r["variant"], r["level"], r["metric"]) == (variant, str(level), metric))
    return float(row["value"])


def hub_at(url, cache):
    """Hugging Face's own client, pointed at a server of the test's."""
    return functools.partial(_hf_hub_download, endpoint=url, cache_dir=cache)
