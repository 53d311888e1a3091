import keras
import numpy as np
import pytest
from keras import layers

import dcam
from dcam.data.feeding import Feeding
from dcam.models import own_model
from tests.support import randomise_batch_norms, small_classifier

IMAGES = np.random.default_rng(0).uniform(0, 255, (3, 32, 32, 3)).astype("float32")


def residual(dtype="float32"):
    keras.utils.set_random_seed(0)
    start = keras.Input((None, None, 3))
    x = layers.Conv2D(8, 3, 4, "same", name="stem", dtype=dtype)(start)
    for block in "ab":
        y = layers.Conv2D(8, 3, padding="same", name=f"{block}_conv1", dtype=dtype)(x)
        y = layers.Conv2D(8, 3, padding="same", name=f"{block}_conv2", dtype=dtype)(
            layers.BatchNormalization()(y)
        )
        x = layers.ReLU(name=f"{block}_out")(layers.Add()([x, y]))
    body = keras.Model(start, x, name="body")
    randomise_batch_norms(body)
    body.trainable = False
    normalise = layers.Normalization()
    normalise.adapt(IMAGES)
    head = [
        layers.Flatten(),
        layers.Dense(9, "relu", name="stem"),
        layers.Dropout(0.5),
        layers.Dense(4, "softmax"),
    ]
    return keras.Sequential([keras.Input((32, 32, 3)), layers.RandomFlip(), normalise, body, *head])


def cut(model, cut_layer=None, cam_layer=None, scaling="none", method="gradcam"):
    return own_model.network_from(
        own_model.inspect(model, None), "softmax", Feeding(scaling), cut_layer, cam_layer, method
    )[0]


@pytest.mark.parametrize("method", ["gradcam", "layercam"])
def test_the_copy_is_the_same_function_and_survives_saving(method, tmp_path):
    model = residual()
    before = model.to_json()
    cut(model, method=method).assemble(False).save(tmp_path / "copy.keras")
    probabilities, cams = keras.saving.load_model(tmp_path / "copy.keras")([IMAGES, np.eye(4)[:3]])
    np.testing.assert_allclose(probabilities, model(IMAGES, training=False), atol=1e-5)
    np.testing.assert_allclose(cams, dcam.grad_cam(model, IMAGES, [0, 1, 2], method=method), atol=1e-4)
    assert model.to_json() == before


@pytest.mark.parametrize(("cut_layer", "kernels"), [(None, 2), ("body/stem", 4), ("input", 5)])
def test_it_is_cut_before_the_last_block_or_where_named(cut_layer, kernels):
    network = cut(residual("mixed_float16"), cut_layer)
    assert sum(len(v.shape) == 4 for v in network.tail.trainable_weights) == kernels
    assert not network.trunk.trainable_weights
    assert {layer.compute_dtype for layer in network.tail.layers} == {"float32"}


def test_a_layer_inside_a_block_is_refused_with_the_candidates():
    with pytest.raises(dcam.DcamError, match=r"not a single tensor.*body/a_out"):
        cut(residual(), cut_layer="b_conv1")
    with pytest.raises(dcam.DcamError, match=r"passes by.*body/b_out"):
        cut(residual(), cam_layer="b_conv2")


def test_scaling_grey_input_and_a_single_unit():
    model = small_classifier(1, "sigmoid", channels=1)
    probabilities, _ = cut(model, scaling="unit").assemble(False)([IMAGES, np.zeros((3, 2))])
    positive = np.asarray(model(IMAGES @ np.array([[0.2989], [0.587], [0.114]]) / 255))
    np.testing.assert_allclose(probabilities, np.hstack([1 - positive, positive]), atol=1e-5)


def test_a_lambda_is_refused_before_training_and_never_run_from_a_file(refusal, photos, tmp_path):
    model = keras.Sequential([keras.Input((32, 32, 3)), layers.Lambda(lambda x: x / 255), small_classifier()])
    with pytest.raises(dcam.DcamError, match="Lambda"):
        dcam.debias(model, photos)
    model.save(tmp_path / "code.keras")
    line = refusal("train", f"--data={photos}", f"--model={tmp_path}/code.keras", f"--out={tmp_path}/out")
    assert "code.keras" in line and "Lambda" in line
