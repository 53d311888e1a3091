"""docs/keras.md, against hand-written tapes."""

import re
import shutil
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import dcam
from dcam.api.debiaser import _scaling_of
from dcam.biases import simulated
from dcam.feeding.scaling import Scaling
from dcam.metrics import pcc
from tests.support import CHECKOUT, small_classifier, taped_cam

BLOCKS = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/keras.md").read_text(), re.DOTALL)
IMAGES = np.random.default_rng(0).uniform(0, 255, (3, 32, 32, 3)).astype(np.float32)


@pytest.fixture(scope="module")
def data(photos):
    return keras.utils.image_dataset_from_directory(
        photos, image_size=(32, 32), batch_size=10, seed=0
    ).cache()


def test_the_manuals_loops_train_the_users_own_weights(data, teacher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {
        "model": keras.saving.load_model(shutil.copy(teacher, "mine.keras")),
        "data": data,
        "validation": data,
    }
    for block in BLOCKS[:2]:
        before = names["model"].get_weights()
        exec(block, names)
        assert not any(map(np.array_equal, before, names["model"].get_weights()))
    assert {"accuracy", "pcc", "val_loss", "val_pcc"} <= names["history"].history.keys()


@pytest.mark.parametrize(("units", "activation"), [(3, "softmax"), (3, None), (1, "sigmoid")])
def test_with_cam_gives_the_models_outputs_and_its_grad_cam(units, activation):
    model = small_classifier(units, activation)
    model.layers[-1].kernel.assign(model.layers[-1].kernel * 300)  # The probabilities saturate.
    outputs, cams = tf.function(dcam.with_cam(model))(
        [IMAGES, np.eye(max(2, units), dtype="float32")[[1, 1, 0]]]
    )
    np.testing.assert_allclose(outputs, model(IMAGES), atol=1e-3)
    np.testing.assert_allclose(cams, dcam.grad_cam(model, IMAGES, [1, 1, 0]), atol=1e-4)
    with pytest.raises(dcam.DcamError, match="with_cam"):
        tf.function(lambda x: dcam.grad_cam(model, x), autograph=False)(IMAGES)


def test_degrade_is_the_bias_in_a_graph_too():
    expected = [simulated("fog").apply(image, level) for image, level in zip(IMAGES, (0, 1, 2), strict=True)]
    mapped = tf.data.Dataset.from_tensors(IMAGES).map(lambda x: dcam.degrade(x, "fog", [0.0, 1.0, 2.0]))
    for found in (dcam.degrade(IMAGES, "fog", [0, 1, 2]), next(iter(mapped))):
        np.testing.assert_array_equal(found, expected)
    for images, level, cause in (
        (IMAGES / 255, 1, "0-255"),
        (IMAGES, -1, "from 0"),
        (IMAGES[0], 1, "a batch"),
    ):
        with pytest.raises(dcam.DcamError, match=cause):
            dcam.degrade(images, "fog", level)


@pytest.mark.parametrize("name", ["none", "unit", "tf", "torch", "caffe"])
def test_a_batchs_range_tells_its_scaling(name):
    assert _scaling_of(Scaling.parse(name, 3)(IMAGES)).name == name


def test_the_loss_and_the_pcc_are_those_of_a_direct_calculation(teacher):
    model, labels, weights = keras.saving.load_model(teacher), np.array([0, 1, 2]), np.array([1.0, 0.0, 2.0])
    debiaser = dcam.Debiaser(
        model, lambda image, level: image[::-1], levels=[1], cam_weight=7, feature_weight=3
    )
    debiaser.compile("sgd", "sparse_categorical_crossentropy")
    found = debiaser.evaluate(IMAGES, labels, sample_weight=weights, return_dict=True, verbose=0)
    turned = np.rint(IMAGES[:, ::-1])
    clean, biased = (dcam.grad_cam(model, images, labels) for images in (IMAGES, turned))
    losses = -np.log(np.array(model(turned))[range(3), labels]) + 7 * np.square(clean - biased).mean(
        axis=(1, 2)
    )
    body = keras.Model(model.inputs[0], model.get_layer("third").output)
    theirs, ours = (np.array(body(images)).reshape(3, -1) for images in (IMAGES, turned))
    losses += 3 * np.square(ours - theirs).sum(axis=1) / np.square(theirs).sum(axis=1)
    assert found["loss"] == pytest.approx(np.mean(losses * weights), rel=1e-3)
    assert found["pcc"] == pytest.approx(np.average(pcc(clean, biased), weights=weights), abs=1e-3)


def test_frozen_layers_and_the_teacher_stay_and_a_checkpoint_is_the_users_model(data, teacher, tmp_path):
    model = keras.saving.load_model(teacher)
    model.get_layer("second").trainable = False
    frozen, original = model.get_layer("second").get_weights(), np.array(model(IMAGES))
    # Swapping red and blue moves this small model's maps, which blur hardly does.
    debiaser = dcam.Debiaser(model, lambda image, level: image[..., ::-1], levels=[1])
    debiaser.compile(keras.optimizers.Adam(3e-3), "categorical_crossentropy")
    one_hot = data.map(lambda images, labels: (images, tf.one_hot(labels, 3)))
    before = debiaser.evaluate(one_hot, return_dict=True, verbose=0)["pcc"]
    callbacks = [keras.callbacks.ModelCheckpoint(tmp_path / "last.keras")]
    log = debiaser.fit(one_hot, validation_data=one_hot, epochs=8, callbacks=callbacks, verbose=0).history
    assert log["val_pcc"][-1] > before + 0.05
    assert all(map(np.array_equal, frozen, model.get_layer("second").get_weights()))
    np.testing.assert_allclose(debiaser.teacher([IMAGES, np.zeros((3, 3))])[0], original, atol=1e-5)
    np.testing.assert_allclose(
        keras.saving.load_model(tmp_path / "last.keras")(IMAGES), debiaser.predict(IMAGES), atol=1e-5
    )


@pytest.mark.slow
@pytest.mark.exhaustive
def test_two_devices_in_mixed_precision():
    program = """
import keras, numpy as np, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import dcam
from tests.support import small_classifier
keras.mixed_precision.set_global_policy("mixed_float16")
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    debiaser = dcam.Debiaser(model := small_classifier(), levels=[100])
    debiaser.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
before, images = model.get_weights(), np.random.default_rng(0).uniform(0, 255, (17, 32, 32, 3))
log = debiaser.fit(images, np.arange(17) % 3, batch_size=4, epochs=4).history
assert np.isfinite(list(log.values())).all() and not any(map(np.array_equal, before, model.get_weights()))
assert isinstance(debiaser.optimizer, keras.optimizers.LossScaleOptimizer)
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]


def test_each_of_the_manuals_targets_equals_a_tape():
    keras.utils.set_random_seed(0)
    image, cells = keras.Input((32, 32, 3)), keras.Input((8, 8, 6))
    body = keras.Model(image, layers.Conv2D(6, 4, 4, activation="relu")(layers.Rescaling(1 / 255)(image)))
    pooled = layers.GlobalAveragePooling2D()(cells)
    heads = {
        "regressor": layers.Dense(1)(layers.Dense(8, "tanh")(pooled)),
        "segmenter": layers.Conv2D(3, 3, padding="same")(layers.UpSampling2D(4)(cells)),
        "detector": {
            "scores": layers.Flatten()(layers.Conv2D(1, 3, padding="same", activation="sigmoid")(cells)),
            "boxes": layers.Reshape((64, 4))(layers.Conv2D(4, 1)(cells)),
        },
        "embedder": layers.Dense(5)(pooled),
    }
    heads = {name: keras.Model(cells, outputs) for name, outputs in heads.items()}
    names = {name: keras.Model(image, head(body(image))) for name, head in heads.items()}
    regions, numbers = np.float32(IMAGES[..., 0] > 200), [3, 20, 41]
    names |= {
        "dcam": dcam,
        "tf": tf,
        "images": IMAGES,
        "others": IMAGES[::-1] / 2,
        "regions": regions,
        "box_numbers": numbers,
    }
    exec(BLOCKS[2], names)
    others = names["embedder"](names["others"])
    scores = {
        "value_cams": lambda x: heads["regressor"](x),
        "region_cams": lambda x: heads["segmenter"](x)[..., 2] * regions,
        "box_cams": lambda x: heads["detector"](x)["scores"] * np.eye(64)[numbers],
        "similarity_cams": lambda x: -keras.losses.cosine_similarity(heads["embedder"](x), others),
    }
    for name, score in scores.items():
        assert names[name].any(), name
        np.testing.assert_allclose(names[name], taped_cam(body, score, IMAGES), atol=1e-3, err_msg=name)
    with pytest.raises(dcam.DcamError, match="one score for each of 3 images"):
        dcam.grad_cam(names["embedder"], IMAGES, target=lambda vectors: vectors)
