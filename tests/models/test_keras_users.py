"""Models, labels and settings as Keras users have them."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import applications, layers

import dcam
from dcam.data.sources import open_data
from dcam.export.wording import ClassNames
from dcam.feeding.scaling import Scaling
from dcam.runs import folder as run_folder
from dcam.runs import train
from dcam.runs.model_choice import ModelChoice
from dcam.runs.train_plan import plan_training
from tests.support import exhaustive, read_csv, small_classifier

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 32, 32, 3)).astype("float32")
LABELS = np.array([0, 2, 1, 2])
# At this learning rate the result must still be the user's model.
UNCHANGED = {"preset": "smoke", "epochs": 1, "levels": [2], "learning_rate": 1e-12}


def test_labels_as_keras_loaders_give_them():
    model = small_classifier()
    expected = dcam.grad_cam(model, IMAGES, LABELS)
    forms = [np.uint8(LABELS[:, None]), np.float32(LABELS), [tf.argmax(row) for row in np.eye(3)[LABELS]]]
    for given in (*forms, tf.constant(LABELS[:, None]), LABELS[:, None].tolist()):
        np.testing.assert_array_equal(dcam.grad_cam(model, IMAGES, given), expected)
    with pytest.raises(dcam.DcamError, match="whole numbers"):
        dcam.grad_cam(model, IMAGES, LABELS / 2)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_two_classes_may_share_a_name_that_then_picks_neither(photos):
    model, classes = small_classifier(5), ["blue", "crane", "green", "crane", "red"]
    copy = dcam.debias(model, photos, classes=classes, recipe="paper", **UNCHANGED)
    np.testing.assert_allclose(copy.explain(IMAGES, 3).cams, dcam.grad_cam(model, IMAGES, 3), atol=1e-3)
    with pytest.raises(dcam.DcamError, match="'crane' is the name of classes 1, 3"):
        copy.explain(IMAGES, "crane")
    with pytest.raises(tf.errors.InvalidArgumentError, match="several classes"):
        ClassNames(copy.keras_model, classes).query(tf.constant(["crane"]))
    with pytest.raises(dcam.DcamError, match="'red' is the name of classes"):
        dcam.debias(small_classifier(4), photos, classes=["blue", "green", "red", "red"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "recipe"), [("mixed_float16", "paper"), *exhaustive(("mixed_bfloat16", "deep"))]
)
def test_a_global_mixed_precision_policy(photos, tmp_path, policy, recipe):
    keras.config.set_dtype_policy(policy)
    try:
        model = small_classifier(activation=None)
        model.add(layers.Activation("softmax", dtype="float32"))
        copy = dcam.debias(model, photos, recipe=recipe, **UNCHANGED)
        # The deep recipe leaves alone only what looks like its clean photos.
        clean = copy.resized([dcam.read_image(path) for path in sorted(photos.glob("red/*"))[: len(LABELS)]])
        result, cams = copy.explain(clean, LABELS), dcam.grad_cam(model, clean, LABELS)
        copy.export(tmp_path)
        assert keras.config.dtype_policy().name == policy
    finally:
        keras.config.set_dtype_policy("float32")
    assert result.probabilities.dtype == np.float32
    np.testing.assert_allclose(result.probabilities, model(clean), atol=0.01)
    np.testing.assert_allclose(result.cams, cams, atol=0.15)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("bgr:unit", IMAGES[..., ::-1] / 255),
        ("0.13/0.31", (IMAGES / 255 - 0.13) / 0.31),
        ("0.1,0.2,0.3/0.5", (IMAGES / 255 - [0.1, 0.2, 0.3]) / 0.5),
        ("bgr:103.939,116.779,123.68/1", applications.vgg16.preprocess_input(IMAGES.copy())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_scalings_of_ones_own(text, expected):
    np.testing.assert_allclose(Scaling.parse(text, 3).apply(IMAGES), expected, atol=1e-4)


@pytest.mark.parametrize("text", ["imagenet", "0.5", "0.5/0", "1,2/3", "nan/1", "bgr:", "1/2/3"])
def test_a_malformed_scaling_is_named(text):
    with pytest.raises(dcam.DcamError, match=f"scaling '{text.removeprefix('bgr:')}'"):
        Scaling.parse(text, 3)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_bgr_model_is_saved_with_its_scaling_and_is_read_rightly_without(photos, teacher):
    model = keras.saving.load_model(teacher)
    kernel, bias = model.get_layer("first").get_weights()
    expected = np.asarray(model(IMAGES))
    model.get_layer("first").set_weights([kernel[:, :, ::-1], bias])
    copy = dcam.debias(model, photos, scaling="bgr:none", recipe="paper", **UNCHANGED)
    np.testing.assert_allclose(copy.explain(IMAGES).probabilities, expected, atol=1e-4)
    found = dcam.debias(model, photos, recipe="paper", **UNCHANGED)
    assert found.explain([photos / "red/00.png"]).verdict(0, found.classes)[0] == "red"


def test_attribution_of_standardised_images():
    model, grey = small_classifier(channels=1), (IMAGES[..., :1] / 255 - 0.13) / 0.31
    with pytest.raises(dcam.DcamError, match="mean and deviation"):
        dcam.road.attribute(model, grey, LABELS, scaling="tf")
    # Integrated Gradients sum to the change in the score from mid-grey.
    maps = dcam.road.attribute(model, grey, LABELS, score="logit", scaling="0.13/0.31")
    model.layers[-1].activation = keras.activations.linear
    change = np.asarray(model(grey) - model(np.full_like(grey, (0.5 - 0.13) / 0.31)))[range(4), LABELS]
    np.testing.assert_allclose(maps.sum(axis=(1, 2)), change, rtol=0.05, atol=1e-6)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_road_says_when_a_model_guesses_or_has_no_relu(cli, refusal, photos, tmp_path):
    model = small_classifier()
    for layer in model.layers[1:4]:
        layer.activation = keras.activations.swish
    model.layers[-1].bias.assign([9, 0, 0])
    model.save(tmp_path / "m.keras")
    command = ["road", f"--model={tmp_path}/m.keras", f"--data={photos}", f"--out={tmp_path}/out"]
    assert "no ReLU" in refusal(*command, "--methods=gb") and not (tmp_path / "out").exists()
    result = cli(*command, "--preset=smoke", "--fractions=0.5")
    methods = {row["method"] for row in read_csv(tmp_path / "out/scores.csv")}
    assert {"gradcam", "ig"} <= methods and "gb" not in methods
    for text in (result.err, (tmp_path / "out/report.html").read_text()):
        assert "near chance" in text and "no ReLU" in text


def test_a_nan_weight_is_named(refusal, photos, tmp_path):
    model = small_classifier()
    dcam.grad_cam(model, IMAGES)
    model.layers[-1].bias.assign([np.nan, 0, 0])
    with pytest.raises(dcam.DcamError, match="NaN"):  # It went bad after the first call.
        dcam.grad_cam(model, IMAGES)
    model.save(tmp_path / "m.keras")
    with pytest.raises(dcam.DcamError, match="bias holds NaN"):
        dcam.road.attribute(model, IMAGES)
    for command in ("train", "evaluate", "road"):
        line = refusal(command, f"--model={tmp_path}/m.keras", f"--data={photos}", f"--out={tmp_path}/out")
        assert "m.keras: its weight" in line and "holds NaN" in line


def _application(name):
    keras.utils.set_random_seed(0)
    side = 107 if "ception" in name else 64
    body = getattr(applications, name)(include_top=False, weights=None, input_shape=(side, side, 3))
    # Random weights shrink or swell the signal from layer to layer, until the batch norms have seen some.
    images = np.random.default_rng(0).uniform(0, 255, (4, side, side, 3)).astype("float32")
    for layer in body.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    body(images, training=True)
    head = [layers.GlobalAveragePooling2D(), layers.Dense(3, "softmax")]
    return keras.Sequential([keras.Input((side, side, 3)), body, *head]), images


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("MobileNetV3Small", "VGG16", *exhaustive("ResNet50V2")),
        *exhaustive("ConvNeXtTiny", "DenseNet121", "EfficientNetB0", "EfficientNetV2B0", "InceptionResNetV2"),
        *exhaustive("InceptionV3", "MobileNet", "MobileNetV2", "NASNetMobile", "ResNet50", "Xception"),
    ],
)
def test_each_family_of_keras_applications_is_mapped_and_planned(name, photos, tmp_path, monkeypatch):
    model, images = _application(name)
    body, pool, dense = model.layers
    activations = np.asarray(body(images))
    evidence = np.maximum(activations @ dense.kernel.numpy()[:, 1], 0)
    expected = evidence / np.maximum(evidence.max(axis=(1, 2), keepdims=True), 1e-30)
    np.testing.assert_allclose(dcam.grad_cam(model, images, 1, score="logit"), expected, atol=5e-3)

    class Planned(Exception):
        pass

    def planned(plan, folder):
        raise Planned

    monkeypatch.setattr(train, "trainers_for", planned)
    plan = plan_training(
        open_data(photos), ModelChoice(model, found_feeding={"scaling": "none"}), {}, preset="smoke"
    )
    with pytest.raises(Planned):
        train.run_training(plan, tmp_path)
    assert json.loads((tmp_path / run_folder.RECORD).read_text())["settings"]["trained_layers"] > 0
    ours = plan.model.network.classifier()(images)
    np.testing.assert_allclose(ours, dense(pool(activations)), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "recipe"), [("EfficientNetB0", "paper"), ("MobileNetV3Small", "paper"), ("MobileNet", "full")]
)
@pytest.mark.exhaustive
def test_applications_are_trained_and_exported(name, recipe, cli, photos, tmp_path):
    model, images = _application(name)
    model.save(tmp_path / "m.keras")
    flags = [f"--{key}={value}" for key, value in (UNCHANGED | {"levels": 2, "recipe": recipe}).items()]
    # Random weights are right under no feeding, so the search would try them all.
    flags += ["--scaling=none", "--channel_order=rgb", "--noinvert", "--nocrop", "--interpolation=bilinear"]
    flags += ["--noantialias", "--classes=blue,green,red"]
    cli("train", f"--model={tmp_path}/m.keras", f"--data={photos}", f"--out={tmp_path}/run", *flags)
    cli("export", f"--model={tmp_path}/run", f"--out={tmp_path}/served")
    serve = tf.saved_model.load(str(tmp_path / "served/1")).signatures["explain_pixels"]
    served = serve(pixels=tf.constant(np.uint8(images)))["probabilities"]
    np.testing.assert_allclose(served, model(np.floor(images)), atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["evaluate", *exhaustive("train", "road")])
def test_an_adapted_normalization_layer(command, cli, photos, teacher, tmp_path):
    (norm := layers.Normalization()).adapt(IMAGES)
    model = keras.Sequential([keras.Input((32, 32, 3)), norm, *keras.saving.load_model(teacher).layers[1:]])
    model.save(tmp_path / "m.keras")
    flags = {
        "train": ["--preset=smoke", "--epochs=1", "--levels=2", "--learning_rate=1e-12"],
        "evaluate": ["--levels=2"],
        "road": ["--preset=smoke", "--methods=gradcam", "--fractions=0.5"],
    }[command]
    result = cli(command, f"--model={tmp_path}/m.keras", f"--data={photos}", f"--out={tmp_path}/out", *flags)
    assert "near chance" not in result.err and "Device    " in result.err
