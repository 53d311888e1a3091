import keras
import numpy as np
import pytest
import tensorflow as tf

import dcam
from dcam.graph.graph import Graph
from dcam.kernels import fourier, winograd
from dcam.kernels.fusion import fused
from dcam.layers import InputScaling
from dcam.models.backbones.backbone import StartingWeights
from dcam.registries import BACKBONES
from dcam.runs.earlier_run import EarlierRun
from tests.support import randomise_batch_norms, taped_cam

PIXELS = np.random.default_rng(0).uniform(0, 255, (2, 5, 5, 3)).astype("float32")


@pytest.mark.parametrize("name", ["inception_v3", "vgg16", "resnet50", "xception"])
def test_scaling_equals_preprocess_input(name):
    expected = getattr(keras.applications, name).preprocess_input(PIXELS.copy())
    np.testing.assert_allclose(InputScaling(BACKBONES[name].sources[0].scaling)(PIXELS), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["resnet18", "resnet50_v15", "vgg16"])
def test_timm_scaling_equals_torch_mode(name):
    expected = keras.applications.imagenet_utils.preprocess_input(PIXELS.copy(), mode="torch")
    np.testing.assert_allclose(InputScaling(BACKBONES[name].sources[-1].scaling)(PIXELS), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "last_frozen", "cut", "mapped"),
    [
        ("inception_v3", "mixed8", (8, 8, 1280), (8, 8, 2048)),
        ("vgg16", "block5_conv1", (14, 14, 512), (14, 14, 512)),
        ("resnet50", "conv5_block2_out", (7, 7, 2048), (7, 7, 2048)),
        ("xception", "add", (19, 19, 728), (10, 10, 2048)),
    ],
)
def test_the_papers_backbones_are_cut_as_it_says(name, last_frozen, cut, mapped):
    trunk, tail = BACKBONES[name].trunk_and_tail(BACKBONES[name].starting_weights("none"))
    assert trunk.layers[-1].name.startswith(last_frozen)
    assert (trunk.output.shape[1:], tail.output.shape[1:]) == (cut, mapped)
    if name == "xception":
        assert "block12_sepconv3_bn" in {layer.name for layer in trunk.layers}
        assert "block13_sepconv1" in {layer.name for layer in tail.layers}


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["resnet50", "xception"])
def test_backbones_that_only_keras_publishes_take_the_deep_recipe(cli, photos, tmp_path, name):
    flags = [f"--backbone={name}", "--weights=none", "--preset=smoke", "--image_size=96", "--levels=32"]
    cli(
        "study1", f"--data={photos}", f"--out={tmp_path}", "--variants=debiased_mb_deep", "--epochs=1", *flags
    )
    model = dcam.load(tmp_path / "models/seed0/debiased_mb_deep")
    trunk, tail, head = (model.keras_model.get_layer(part) for part in ("trunk", "tail", "head"))
    assert tail.get_layer("adapter1_up").kernel.numpy().any()
    images = dcam.degrade(model.resized([photos / "red/00.png", photos / "blue/00.png"]), "blur", 32)
    one_hot = tf.one_hot([0, 0], 3)
    expected = taped_cam(
        lambda x: tail(trunk(x)), lambda x: tf.nn.log_softmax(head([x, one_hot])[0])[:, 0], images
    )
    np.testing.assert_allclose(model.explain(images, 0).cams, expected, atol=5e-3)


@pytest.mark.parametrize("size", [(7, 7), (8, 7), (1, 5), (9, 14), (17, 28), (56, 30), (3, 33)])
@pytest.mark.parametrize("taps", [(3, 3), (5, 5), (1, 3), (3, 1), (1, 7), (7, 1)])
def test_fast_algorithms_equal_a_direct_convolution(size, taps):
    rng, algorithm = np.random.default_rng(0), fourier if 7 in taps else winograd
    features, kernel = (
        tf.constant(rng.normal(size=(3, *size, 4))),
        tf.constant(rng.normal(size=(*taps, 4, 5))),
    )
    np.testing.assert_allclose(
        algorithm.convolve(features, algorithm.transformed(kernel, size), taps),
        tf.nn.conv2d(features, kernel, 1, "SAME"),
        atol=1e-11,
    )


def test_a_fused_model_has_the_plain_ones_values_and_gradients():
    keras.utils.set_random_seed(0)
    x = start = keras.Input((7, 7, 256))
    x = keras.layers.BatchNormalization(scale=False)(keras.layers.Conv2D(256, 3, padding="same")(x))
    for taps in ((1, 1), (1, 3), (3, 1)):
        x = keras.layers.BatchNormalization()(keras.layers.Conv2D(256, taps, padding="same")(x))
    shared = keras.layers.Conv2D(8, 3, 2, use_bias=False)(keras.ops.tanh(x))  # Read twice, so it cannot fold.
    x = keras.layers.BatchNormalization()(shared) + shared
    model = keras.Model(start, keras.layers.BatchNormalization(center=False)(keras.layers.Conv2D(4, 1)(x)))
    randomise_batch_norms(model)
    features = tf.random.normal((2, 7, 7, 256))
    with tf.GradientTape(persistent=True) as tape:
        fast, plain = fused(model)(features), model(features)
    np.testing.assert_allclose(fast, plain, atol=1e-3)
    for variable in model.trainable_variables:
        np.testing.assert_allclose(tape.gradient(fast, variable), tape.gradient(plain, variable), atol=1e-3)


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("taps", [(3, 3), (5, 5), (1, 7), (7, 1)])
def test_a_wide_convolution_is_fast_and_keeps_its_values_and_gradients_in_float32(taps, padding):
    keras.utils.set_random_seed(0)
    model = keras.Model(
        start := keras.Input((17, 15, 128)), keras.layers.Conv2D(128, taps, 1, padding)(start)
    )
    features, run = tf.Variable(tf.random.normal((2, 17, 15, 128))), tf.function(fused(model))
    assert "Conv2D" not in {op.type for op in run.get_concrete_function(features).graph.get_operations()}
    with tf.GradientTape(persistent=True) as tape:
        fast, plain = tf.square(run(features)), tf.square(model(features))
    pairs = (tape.gradient(each, [features, model.layers[1].kernel]) for each in (fast, plain))
    for ours, theirs in [(fast, plain), *zip(*pairs, strict=True)]:
        assert np.linalg.norm(ours - theirs) < 1e-4 * np.linalg.norm(theirs)


def test_a_wrong_weights_file_is_named(tmp_path):
    (file := tmp_path / "weights.safetensors").write_bytes(b"not weights")
    with pytest.raises(dcam.DcamError, match=r"weights\.safetensors: cannot be loaded"):
        BACKBONES["resnet18"].trunk_and_tail(BACKBONES["resnet18"].starting_weights(str(file)))


def test_timms_inception_counts_the_padding_except_in_a_run_of_an_earlier_release():
    start, ones = StartingWeights(BACKBONES["inception_v3"].sources[-1], None), keras.Input((4, 4, 1))
    pooled = Graph.of(keras.Model(ones, keras.layers.AveragePooling2D(3, 1, "same")(ones)))
    means = np.asarray(pooled.with_each_step(start.source.own_step).run(np.ones((1, 4, 4, 1), "float32")))
    np.testing.assert_allclose(means[0, :2, :2, 0], np.array([[4, 6], [6, 9]]) / 9, rtol=1e-6)
    assert EarlierRun().start(start) == start
    assert EarlierRun({"began_as_version": 6}).start(start).source.own_step is None
