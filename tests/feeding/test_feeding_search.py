"""Models that are set by hand, so that the right feeding is known."""

import json

import keras
import numpy as np
import pytest
from keras import layers
from PIL import Image

import dcam
from dcam.data import examples
from dcam.data.arrays import open_arrays
from dcam.runs.model_choice import ModelChoice
from dcam.settings import TeacherSettings
from tests.support import read_csv, small_classifier, value

COLOURS = {"brick": (200, 70, 40), "moss": (60, 150, 30), "navy": (20, 40, 120), "rust": (110, 40, 20)}
QUICKEST = ("--preset=smoke", "--recipe=paper", "--epochs=1", "--levels=2", "--level_units=8")
SCALED = {"none": lambda x: x, "unit": lambda x: x / 255, "tf": lambda x: x / 127.5 - 1}


def nearest_colour(prepare, colours, *front, size=(32, 32), names=(None, None)):
    """The class of the nearest mean colour wins, if the photo goes through `prepare` and `front`."""
    centres = np.array([prepare(np.array(colour, float)) for colour in colours])
    sharpness = 8 / np.square(np.ptp(centres, axis=0)).sum()
    both_signs, mean = layers.Conv2D(6, 2, 2, activation="relu"), layers.Dense(3, name=names[0])
    last = layers.Dense(len(centres), "softmax", name=names[1])
    steps = [keras.Input((*size, 3)), *front, both_signs, layers.GlobalAveragePooling2D(), mean, last]
    model, signs = keras.Sequential(steps), np.c_[np.eye(3), -np.eye(3)]
    both_signs.set_weights([np.tile(signs / 4, (2, 2, 1, 1)), np.zeros(6)])
    mean.set_weights([signs.T, np.zeros(3)])
    last.set_weights([2 * sharpness * centres.T, -sharpness * np.square(centres).sum(axis=1)])
    return model


def folders(root, count=15, draw=None):
    rng = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            pixels = draw(colour, rng) if draw else np.full((32, 32, 3), colour) + rng.normal(0, 6, 3)
            Image.fromarray(np.uint8(np.clip(pixels, 0, 255))).save(root / name / f"{number}.png")
    return root


def in_a_frame(colour, rng):
    pixels = np.full((32, 128, 3), rng.uniform(0, 255, 3))
    pixels[:, 48:80] = colour
    return pixels


def cut_out(colour, rng):
    pixels = np.full((32, 32, 4), (*rng.uniform(0, 255, 3), 0))
    pixels[:16] = (*colour, 255)
    return pixels


@pytest.mark.parametrize(
    ("prepare", "draw", "expected"),
    [
        (SCALED["none"], None, {}),
        (SCALED["unit"], None, {"scaling": "unit"}),
        (lambda x: x[::-1] / 127.5 - 1, None, {"scaling": "tf", "channel_order": "bgr"}),
        (lambda x: 1 - x / 255, None, {"scaling": "unit", "invert": True}),
        (SCALED["none"], in_a_frame, {"crop": True}),
        (lambda x: (x + 255) / 2, cut_out, {"transparency": "white"}),
    ],
)
def test_labelled_photos_show_each_part(prepare, draw, expected, tmp_path):
    model = dcam.load(nearest_colour(prepare, COLOURS.values()), photos=folders(tmp_path, draw=draw))
    usual = {"scaling": "none", "channel_order": "rgb", "invert": False, "crop": False, "antialias": False}
    assert (
        model.feeding.parts
        == usual
        | {"value_range": "auto"}
        | {"interpolation": "bilinear", "transparency": "ignore"}
        | expected
    )
    assert model.classes == list(COLOURS)


def test_labels_that_are_noise_change_nothing(tmp_path):
    folders(tmp_path, 40, lambda _, rng: rng.uniform(0, 255, (8, 12, 3)))
    model = dcam.load(
        nearest_colour(SCALED["unit"], COLOURS.values(), layers.Rescaling(1 / 255)), photos=tmp_path
    )
    assert model.feeding == dcam.data.feeding.AS_KERAS_LOADS.overruled({"classes": ("0", "1", "2", "3")})


@pytest.mark.parametrize("smooths", [False, True])
def test_the_resize_is_the_one_under_which_the_model_is_right(smooths, tmp_path):
    """Stripes at just the pixels that Keras' resize reads have the class's colour, or the other pixels do."""

    def draw(colour, rng):
        pixels, noise = np.full((256, 256, 3), colour, float), rng.uniform(0, 255, 3)
        is_read = np.isin(np.arange(256) % 8, (3, 4))
        pixels[np.outer(is_read, is_read) == smooths] = noise
        return pixels

    mine = nearest_colour(SCALED["unit"], COLOURS.values(), layers.Rescaling(1 / 255))
    assert dcam.load(mine, photos=folders(tmp_path, 10, draw)).feeding.antialias == smooths


def test_train_finds_the_feeding_and_saves_it_for_explain(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folders(tmp_path / "photos", draw=in_a_frame)
    order = ["navy", "moss", "brick", "rust"]
    nearest_colour(SCALED["unit"], [COLOURS[name] for name in order]).save("mine.keras")
    printed = cli("train", "--model=mine.keras", "--data=photos", "--out=run", *QUICKEST).err
    assert "--crop (the model is right on 100% of 48 labelled photos, against" in printed
    assert value(tmp_path / "run", "regular", 0, "accuracy") == 1
    card = json.loads((tmp_path / "run/model/model.json").read_text())
    assert (card["classes"], card["feeding"]["scaling"], card["feeding"]["crop"]) == (order, "unit", True)
    assert "as saved" in cli("explain", "--model=run", "--out=maps", "photos/navy/0.png").err
    assert read_csv("maps/explanations.csv")[0]["label"] == "navy"
    np.testing.assert_allclose(np.load("maps/cams.npz")["cam_box"], [[0, 0.375, 1, 0.625]])
    assert not dcam.load("run", crop=False).feeding.crop


def test_evaluate_does_not_test_the_photos_on_which_it_chose(cli, tmp_path):
    nearest_colour(SCALED["tf"], COLOURS.values()).save(tmp_path / "mine.keras")
    words = [f"--model={tmp_path}/mine.keras", f"--data={folders(tmp_path / 'photos', 24)}", "--levels=2"]
    assert "32 of 96 photos were set aside" in cli("evaluate", *words, f"--out={tmp_path}/out").out
    (row,) = (
        r
        for r in read_csv(tmp_path / "out/results.csv")
        if r["metric"] == "accuracy" and r["level"] == "0" and r["variant"] == "regular"
    )
    assert (row["value"], row["n"]) == ("1", "64")


def test_without_labels_it_asks_unless_the_model_tells(refusal, cli, tmp_path):
    photo = folders(tmp_path / "photos", 1) / "moss/0.png"
    nearest_colour(SCALED["tf"], COLOURS.values()).save(tmp_path / "mine.keras")
    words = ["explain", f"--model={tmp_path}/mine.keras", f"--out={tmp_path}/out", photo]
    assert "give --scaling" in refusal(*words) and "--invert" in refusal(*words, "--scaling=1/-1")
    (tmp_path / "labels.txt").write_text("".join(f"{n} {name}\n" for n, name in enumerate(COLOURS)))
    cli(*words, "--scaling=tf", f"--classes={tmp_path}/labels.txt")
    assert read_csv(tmp_path / "out/explanations.csv")[0]["label"] == "moss"


@pytest.mark.parametrize(
    ("front", "scaling"),
    [
        (lambda: [layers.RandomFlip(), layers.Rescaling(1 / 255)], "none"),
        (lambda: [layers.Rescaling(2, -1)], "unit"),
        (lambda: [layers.Normalization(mean=120, variance=3600)], "none"),
        (lambda: [layers.Normalization(mean=0.45, variance=0.06)], "unit"),
    ],
)
def test_a_models_own_first_layers_tell_its_scaling(front, scaling):
    assert dcam.load(nearest_colour(SCALED["tf"], COLOURS.values(), *front())).feeding.scaling == scaling


@pytest.mark.parametrize("scaling", SCALED)
def test_a_batch_norm_tells_the_scaling_unless_it_was_frozen(scaling, seeded):
    steps = [layers.Conv2D(16, 3), norm := layers.BatchNormalization(momentum=0), layers.ReLU(max_value=6)]
    mine = keras.Sequential([keras.Input((32, 32, 3)), *steps, layers.GlobalMaxPooling2D(), layers.Dense(3)])
    others = [np.asarray(Image.fromarray(examples.scene(n)).resize((32, 32))) for n in range(20, 30)]
    others += [
        np.asarray(Image.fromarray(examples.portrait()).rotate(90 * n).resize((32, 32))) for n in range(4)
    ]
    mine(SCALED[scaling](np.float32(others)), training=True)
    assert dcam.load(mine).feeding.scaling == scaling
    norm.trainable = False
    if scaling != "none":
        with pytest.raises(dcam.DcamError, match="give --scaling"):
            dcam.load(mine)


def test_teachable_machines_layout_is_known():
    feeding = dcam.load(
        nearest_colour(SCALED["tf"], COLOURS.values(), names=("dense_Dense1", "dense_Dense2"))
    ).feeding
    assert (feeding.scaling, feeding.crop, feeding.interpolation) == ("tf", True, "lanczos")


@pytest.mark.slow
def test_a_model_that_resizes_for_itself_and_its_keras_export_take_whole_photos(tmp_path):
    front = layers.Resizing(24, 32, "nearest", crop_to_aspect_ratio=True), layers.Rescaling(1 / 255)
    mine = nearest_colour(SCALED["unit"], COLOURS.values(), *front, size=(None, None))
    photo, model = np.random.default_rng(0).uniform(0, 200, (1, 50, 130, 3)), dcam.load(mine)
    np.testing.assert_allclose(model.explain(photo).probabilities, mine(photo), atol=1e-5)
    shipped = keras.saving.load_model(model.export(tmp_path, format="keras"))
    np.testing.assert_allclose(shipped(photo), mine(photo), atol=1e-5)


@pytest.mark.parametrize("present", [range(12), [0, 2, 10, 11]])
def test_numbered_classes_have_one_usual_order(present, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (3 * len(present), 32, 32, 3), np.uint8)
    dataset = open_arrays((images, [str(number) for number in present] * 3), None)
    spec = ModelChoice(small_classifier(12)).spec(dataset, TeacherSettings())
    assert spec.classes == [str(number) for number in range(12)]
