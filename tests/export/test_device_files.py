import json
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils
from keras import layers
from PIL import Image

import dcam
from dcam.biases import BIASES
from dcam.export import head_gradient
from tests.support import CHECKOUT, small_classifier

pytestmark = pytest.mark.slow
FORMATS = ("litert", "onnx")
NOISE = np.random.default_rng(0).uniform(0, 255, (3, 32, 32, 3)).astype(np.float32)


def run(path, images):
    if path.suffix == ".tflite":
        assert not any(code.customCode for code in flatbuffer_utils.read_model(str(path)).operatorCodes)
        interpreter = Interpreter(str(path))
        answers = [interpreter.get_signature_runner()(image=image[None]) for image in images]
        names = [each["name"] for each in interpreter.get_output_details()]
    else:
        onnx.checker.check_model(path, full_check=True)
        assert {node.domain for node in onnx.load(path).graph.node} == {""}
        session = onnxruntime.InferenceSession(path)
        names = [output.name for output in session.get_outputs()]
        answers = [dict(zip(names, session.run(None, {"image": x[None]}), strict=True)) for x in images]
    assert names == [name for name in ("probabilities", "cam", "bias_level", "trust") if name in answers[0]]
    return {name: np.concatenate([each[name] for each in answers]) for name in names}


def with_head(*head):
    return keras.Sequential([keras.Input((32, 32, 3)), *small_classifier().layers[:4], *head])


@pytest.fixture(scope="module")
def pictures(trained, photos):
    clean = [dcam.read_image(path) for path in sorted(photos.glob("*/01.png"))]
    return dcam.load(trained).resized(clean + [BIASES["blur"]().apply(each, 90) for each in clean])


@pytest.mark.parametrize("format", FORMATS)
def test_a_device_file_answers_as_explain_does_and_narrow_weights_make_it_smaller(
    format, cli, trained, pictures, tmp_path
):
    expected, sizes = dcam.load(trained).explain(pictures), []
    for weight_type, tolerance in (("float32", 1e-3), ("float16", 1e-2), ("int8", 0.1)):
        out, level = tmp_path / weight_type, ["--level_head"] * (weight_type == "float32")
        flags = [f"--model={trained}", f"--format={format}", f"--weight_type={weight_type}", *level]
        assert "Checked" in cli("export", *flags, f"--out={out}").err
        answers = run(path := next(out.glob("model.*")), pictures)
        assert set(answers) == {"probabilities", "cam", "trust", *["bias_level"] * len(level)}
        np.testing.assert_allclose(answers["probabilities"], expected.probabilities, atol=tolerance)
        np.testing.assert_allclose(answers["cam"], expected.cams, atol=tolerance)
        if level:
            np.testing.assert_allclose(answers["bias_level"], expected.bias_levels, atol=0.01)
            np.testing.assert_allclose(answers["trust"], expected.trust, atol=0.01)
        sizes.append(path.stat().st_size)
    assert sizes[0] > sizes[1] > sizes[2]
    assert json.loads((out / "classes.json").read_text())["classes"] == ["blue", "green", "red"]


@pytest.mark.parametrize("format", FORMATS)
def test_heads_with_hidden_dense_layers_keep_their_map(format, tmp_path, seeded):
    names = ["relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "hard_silu", "tanh", "sigmoid"]
    names += ["softplus", "mish"]
    features = image = keras.Input((32, 32, 3))
    for layer in small_classifier().layers[:4]:
        features = layer(features)
    branches = layers.GlobalMaxPooling2D()(features)
    branches = layers.Concatenate()(
        [branches, layers.GlobalAveragePooling2D()(features), layers.Flatten()(features)]
    )
    hidden = layers.Concatenate()([layers.Dense(4, name)(branches) for name in names])
    hidden = layers.LayerNormalization()(layers.Dropout(0.5)(layers.BatchNormalization()(hidden)))
    mine = keras.Model(image, layers.Dense(3, "softmax")(hidden))
    answers = run(dcam.load(mine).export(tmp_path, format=format), NOISE)
    np.testing.assert_allclose(answers["probabilities"], mine(NOISE), atol=1e-4)
    np.testing.assert_allclose(answers["cam"], dcam.grad_cam(mine, NOISE, method="layercam"), atol=1e-3)
    assert answers["cam"].any()


@pytest.mark.parametrize("format", FORMATS)
def test_the_map_of_an_earlier_layer_passes_back_through_convolutions_and_poolings(format, tmp_path, seeded):
    mine = with_head(
        layers.Conv2D(6, 3, padding="same", dilation_rate=2, activation="relu"),
        layers.MaxPooling2D(3, 1, "same"),
        layers.DepthwiseConv2D((2, 3), padding="same", depth_multiplier=2),
        layers.ZeroPadding2D(((0, 1), (0, 1))),
        layers.Conv2D(5, 3, 2),
        layers.AveragePooling2D(3, 1, "same"),
        layers.SeparableConv2D(4, 2),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(3),
    )
    pictures = np.concatenate([NOISE, np.full_like(NOISE[:1], 90)])  # In a flat one, the maxima are tied.
    answers = run(dcam.load(mine, cam_layer="second").export(tmp_path, format=format), pictures)
    np.testing.assert_allclose(answers["cam"], dcam.grad_cam(mine, pictures, layer="second"), atol=1e-3)
    assert answers["cam"].any()
    assert json.loads((tmp_path / "classes.json").read_text())["layer"] == "second"


@pytest.mark.parametrize(
    ("format", "framing", "is_inside"),
    [
        ("litert", {}, True),
        ("litert", {"crop": True, "interpolation": "nearest"}, True),
        ("litert", {"crop": True, "interpolation": "lanczos", "antialias": True}, False),
        ("onnx", {}, True),
        ("onnx", {"crop": True, "antialias": True}, True),
    ],
)
def test_the_manuals_snippet_gives_explains_answers_for_whole_photos(
    format, framing, is_inside, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    pixels = np.random.default_rng(0).integers(0, 256, (90, 171, 4), np.uint8)
    pixels[:, :60] //= 3
    Image.fromarray(pixels).save("photo.png")
    model = dcam.load(small_classifier(), transparency="white" if framing else None, **framing)
    model.export(folder := {"litert": "phone", "onnx": "portable"}[format], format=format, verify="photo.png")
    assert json.loads(Path(folder, "classes.json").read_text())["resizes_inside"] == is_inside
    feeding, *runtimes = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/devices.md").read_text(), re.S)
    exec(feeding + runtimes[FORMATS.index(format)], names := {})
    expected = model.explain(["photo.png"])
    np.testing.assert_allclose(names["probabilities"], expected.probabilities, atol=1e-3)
    np.testing.assert_allclose(names["cam"], expected.cams, atol=0.03 if not is_inside else 2e-3)


def test_an_export_whose_labels_change_is_refused_with_the_figures(refusal, photos, tmp_path):
    """One huge weight sets the step of int8, to which all the weights that decide the label round to 0."""
    last = layers.Dense(2, "softmax")
    mine = with_head(layers.Conv2D(1024, 1, bias_initializer="ones"), layers.GlobalAveragePooling2D(), last)
    mine.layers[-3].set_weights([np.zeros((1, 1, 16, 1024)), np.r_[0, np.ones(1023)]])
    last.set_weights([np.r_[[[1, 1]], np.tile([0, 0.6 / 1023], (1023, 1))], np.array([0.3, 0])])
    mine.save(tmp_path / "mine.keras")
    words = [f"--model={tmp_path}/mine.keras", "--format=onnx", "--weight_type=int8", f"--out={tmp_path}/out"]
    cause = refusal("export", *words, f"--verify={photos}")
    assert "for 60 of 60 of your photos" in cause and "wider weight_type" in cause
    assert not (tmp_path / "out").exists()


def test_an_export_with_a_wrong_map_is_not_kept(tmp_path, monkeypatch, seeded):
    monkeypatch.setattr(head_gradient, "score_slope", lambda logits, *_: 0 * logits + [[1.0, -3.0, 2.0]])
    with pytest.raises(dcam.DcamError, match="in ONNX Runtime the export's cam is off"):
        dcam.load(small_classifier()).export(tmp_path / "out", format="onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("format", [*FORMATS, "keras"])
def test_a_captioner_is_sent_to_saved_model(format, tmp_path):
    with pytest.raises(dcam.DcamError, match=f"{format} takes a classifier"):
        dcam.load(CHECKOUT / "tests/stored/captioner-2").export(tmp_path, format=format)


def test_options_of_another_format_are_refused(refusal, trained, teacher, tmp_path):
    for flags, cause in (
        (["--weight_type=int8"], "weight_type does not apply to the format saved_model"),
        (["--format=onnx", "--max_megapixels=3"], "max_megapixels does not apply"),
        (["--format=litert", "--weight_type=int4"], "unknown weight_type"),
        (["--format=coreml"], "choose from saved_model, litert, onnx, keras"),
        (["--scaling=tf"], "scaling applies only to a plain Keras model"),
        ([f"--model={teacher}", "--level_head"], "predicts no level"),
    ):
        assert cause in refusal("export", f"--model={trained}", f"--out={tmp_path}", *flags)


@pytest.mark.parametrize(
    ("units", "activation", "channels", "scaling"),
    [
        (3, None, 3, "caffe"),
        (1, "sigmoid", 1, "unit"),
        (1, None, 3, "bgr:0.4,0.5,0.6/0.2"),
        (3, "log_softmax", 3, "tf"),
    ],
)
def test_the_keras_file_is_called_as_the_users_own_was(units, activation, channels, scaling, tmp_path):
    mine, inputs = small_classifier(units, activation, channels), NOISE[..., :channels] - 100
    dcam.load(mine, scaling=scaling).save(tmp_path / "folder")
    drop_in = keras.saving.load_model(dcam.load(tmp_path / "folder").export(tmp_path / "out", format="keras"))
    assert (drop_in.input_shape, drop_in.output_shape) == (mine.input_shape, mine.output_shape)
    np.testing.assert_allclose(drop_in(inputs), mine(inputs), atol=1e-4)


def test_a_folder_of_the_first_release_still_gives_the_users_scaling(tmp_path, warned):
    dcam.load(mine := small_classifier(), scaling="unit").save(tmp_path / "folder")
    card = json.loads((file := tmp_path / "folder/model.json").read_text())
    file.write_text(
        json.dumps({name: value for name, value in card.items() if name != "interface"} | {"version": 1})
    )
    drop_in = keras.saving.load_model(dcam.load(tmp_path / "folder").export(tmp_path / "out", format="keras"))
    np.testing.assert_allclose(drop_in(NOISE), mine(NOISE), atol=1e-4)
    assert "does not record" in warned[0]


def test_the_keras_file_loads_without_dcam(trained, study, pictures, tmp_path):
    program = """
import sys
sys.modules["dcam"] = None
import keras, numpy as np
for folder in sys.argv[1:]:
    model = keras.saving.load_model(f"{folder}/model.keras")
    np.save(f"{folder}/answers", model(np.load(f"{folder}/images.npy")))
"""
    models = {"own": dcam.load(trained), "backbone": dcam.load(study.folder / "models/seed0/debiased_mb_mt")}
    for name, model in models.items():
        model.export(tmp_path / name, format="keras")
        np.save(tmp_path / name / "images", model.resized(pictures))
    subprocess.run([sys.executable, "-c", program, *models], cwd=tmp_path, check=True, capture_output=True)
    for name, model in models.items():
        expected = model.explain(pictures).probabilities
        np.testing.assert_allclose(np.load(tmp_path / name / "answers.npy"), expected, atol=1e-4)
