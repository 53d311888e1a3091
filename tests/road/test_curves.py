import itertools
import shutil

import keras
import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
from dcam.experiments.road import grid
from dcam.experiments.road.design import Design
from dcam.experiments.road.learner import flipped_and_shifted
from dcam.experiments.road.outcome import Outcome

import dcam
from dcam.road import removal
from dcam.road.attribution import METHODS, Attributor
from dcam.road.scaled_classifier import ScaledClassifier
from tests.support import CHECKOUT, read_csv, small_classifier

IMAGES = np.random.default_rng(0).uniform(0, 255, (6, 32, 32, 3)).astype(np.float32)
LABELS = np.arange(6) % 3


@pytest.fixture(scope="module")
def model():
    return small_classifier(activation=None)


def test_integrated_gradients_are_complete(model):
    maps = dcam.road.attribute(model, IMAGES, LABELS, score="logit", steps=200)
    change = (model(IMAGES) - model(0 * IMAGES + 127.5)).numpy()[np.arange(6), LABELS]
    np.testing.assert_allclose(maps.sum(axis=(1, 2)), change, atol=0.01 * np.abs(change).max())


def test_guided_backprop_is_the_hand_made_one_and_leaves_the_model_alone(model):
    config, before = model.get_config(), dcam.road.attribute(model, IMAGES, LABELS, steps=1)
    maps = dcam.road.attribute(model, IMAGES, LABELS, score="logit", method="gb")
    inputs, gradient = [tf.constant(IMAGES)], tf.one_hot(LABELS, 3)
    for layer in model.layers[:-1]:
        inputs.append(layer(inputs[-1]))
    for layer, x in reversed(list(zip(model.layers, inputs, strict=True))):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        gradient = tape.gradient(
            y, x, tf.nn.relu(gradient) if isinstance(layer, keras.layers.Conv2D) else gradient
        )
    np.testing.assert_allclose(maps, np.sum(gradient, axis=3), atol=1e-9, rtol=1e-3)
    assert model.get_config() == config
    np.testing.assert_array_equal(dcam.road.attribute(model, IMAGES, LABELS, steps=1), before)


def test_the_ensembles_of_a_linear_model_have_their_known_values():
    start = keras.Input((4, 4, 1))
    linear = keras.Model(
        start, keras.layers.Dense(2)(keras.layers.Flatten()(keras.layers.Rescaling(1.0)(start)))
    )
    images, weights = np.ones((2, 4, 4, 1)), linear.get_weights()[0][:, 0].reshape(4, 4)
    attributor = Attributor(ScaledClassifier(linear, images, "tf"), "logit", steps=1, copies=400, noise=0.5)
    maps = attributor.maps(images, np.zeros(2, int), METHODS[:4], 0)
    for method, expected in zip(
        METHODS, (weights, weights, 1.25 * weights**2, 0.25 * weights**2), strict=False
    ):
        assert np.mean(maps[method] / expected) == pytest.approx(1, abs=0.04)
    with pytest.raises(dcam.DcamError, match="no ReLU"):
        dcam.road.attribute(linear, images, method="gb", scaling="tf")


def test_exact_counts_go_and_ties_favour_no_place():
    ranks = removal.ranks(np.full((600, 3, 3), 0.7, np.float32), (10, 10), np.random.default_rng(0))
    for order in removal.ORDERS:
        gone = ~removal.kept(ranks, 0.29, order)
        assert (gone.sum(axis=(1, 2)) == 29).all() and scipy.stats.chisquare(
            gone.sum(axis=0).ravel()
        ).pvalue > 0.01
    coarse = np.random.default_rng(0).random((2, 3, 4))
    np.testing.assert_allclose(
        removal.upsampled(coarse, (7, 9)), tf.image.resize(coarse[..., None], (7, 9))[..., 0], atol=1e-6
    )


def test_a_map_of_the_object_beats_the_controls_and_its_negative_mirrors_it(teacher, photos):
    model = keras.saving.load_model(teacher)
    files = [file for name in ("blue", "green", "red") for file in sorted((photos / name).iterdir())[:6]]
    images, labels = (
        tf.image.resize(np.stack(list(map(dcam.read_image, files))), (32, 32)).numpy(),
        np.arange(18) // 6,
    )
    square = images.max(axis=3)
    curves = dcam.road.curves(
        model, images, labels, {"square": square, "negative": -square}, fractions=[0.3, 0.6, 1]
    )
    table = curves.table.set_index(["metric", "fraction", "order", "method"])["value"].sort_index()
    plain = model(images).numpy()
    np.testing.assert_allclose(table["accuracy", 0], (plain.argmax(axis=1) == labels).mean())
    np.testing.assert_allclose(table["probability", 0], plain[np.arange(18), labels].mean(), atol=1e-5)
    scores = curves.scores.set_index(["metric", "method"])["value"]["probability"]
    assert list(scores.index[[0, -1]]) == ["square", "negative"] and set(removal.CONTROLS) < set(scores.index)
    gaps = [
        table["probability", f, "lerf", "square"] - table["probability", f, "morf", "square"]
        for f in (0.3, 0.6, 1)
    ]
    assert (
        scores["square"]
        == pytest.approx(np.mean(gaps) / 2, abs=1e-6)
        == pytest.approx(-scores["negative"], abs=0.01)
    )
    assert curves.difference("square", "centre")[1] > 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"maps": np.full((6, 4, 4), np.nan)}, "hold NaN"),
        ({"maps": np.ones((5, 4, 4))}, r"shape \(6, 32, 32\)"),
        ({"maps": {"mine": np.ones((6, 33, 4))}}, "maps 'mine'"),
        ({"maps": {"random": np.ones((6, 4, 4))}}, "name of a control"),
        ({"fractions": [0.5, 50]}, "fractions must be"),
        ({"labels": [0, 1]}, "labels must be"),
        ({"images": IMAGES / 255}, "not the scale"),
        ({"scaling": "unit"}, "not the scale"),
        ({"imputer": "best"}, "unknown imputer"),
    ],
)
def test_mistakes_are_named(model, change, message):
    with pytest.raises(dcam.DcamError, match=message):
        dcam.road.curves(model, **{"images": IMAGES, "labels": LABELS, "maps": np.ones((6, 4, 4)), **change})


@pytest.mark.slow
def test_the_command_ranks_methods_under_a_bias_and_resumes(cli, refusal, teacher, photos, tmp_path):
    command = [
        "road",
        f"--model={teacher}",
        f"--data={photos}",
        f"--out={tmp_path}",
        "--preset=smoke",
        "--bias=blur",
    ]
    command += ["--methods=gradcam,ig_sg", "--fractions=0.5"]
    first, again = cli(*command), cli(*command)
    assert first.out == again.out and "Block" in first.err and "Block" not in again.err
    assert {row["method"] for row in read_csv(tmp_path / "scores.csv")} == {
        "gradcam",
        "ig_sg",
        *removal.CONTROLS,
    }
    assert "σ = 32" in (tmp_path / "report.html").read_text()
    assert "level was 32" in refusal(*command, "--level=8") and "fractions" in refusal(
        *command, "--fractions=2"
    )


@pytest.mark.slow
def test_the_experiment_resumes(cli, photos, tmp_path):
    command = [
        "road-study",
        f"--data={photos}",
        f"--out={tmp_path}",
        "--preset=smoke",
        "--fractions=0.7",
        "--gan",
        "--map_epochs=1",
    ]
    cli(*command)
    rows = read_csv(tmp_path / "results.csv")
    (tmp_path / "work/seed0/gb_lerf_gain_0.7.npz").unlink()
    assert cli(*command).err.count(" s)") == 1 and read_csv(tmp_path / "results.csv") == rows
    assert len(rows) == 8 * 12 * 2 and len(read_csv(tmp_path / "leakage.csv")) == 9


def test_a_run_from_before_the_map_model_resumes_without_one(cli, photos, tmp_path, monkeypatch):
    designs = []
    monkeypatch.setattr(grid, "run_grid", lambda design, *_, **__: designs.append(design))
    for out in (shutil.copytree(CHECKOUT / "tests/stored/road-study-1", tmp_path / "old"), tmp_path / "new"):
        cli("road-study", f"--data={photos}", "--preset=quick", f"--out={out}")
    assert [(d.optimizer, d.learning_rate, d.map_epochs) for d in designs] == [
        ("sgd", 0.05, 0),
        ("muon", 0.007, 8),
    ]


def test_a_flipped_and_shifted_image_is_a_window_on_the_original():
    image = np.arange(32 * 32.0).reshape(1, 32, 32, 1)
    middles = flipped_and_shifted(image.repeat(400, axis=0), np.random.default_rng(0))[:, 2:-2, 2:-2]
    corners = itertools.product(range(5), range(5), (1, -1))
    windows = {image[0, y : y + 28, x : x + 28][:, ::way].tobytes() for y, x, way in corners}
    assert {middle.tobytes() for middle in middles} == windows


def test_consistency_is_spearmans_correlation_with_morf_negated():
    rng, design = np.random.default_rng(0), Design(fractions=(0.2, 0.5), seeds=2)
    outcome, places = Outcome(design, np.zeros(12), np.zeros(1)), [(s, f) for s in (0, 1) for f in (0.2, 0.5)]
    for (seed, fraction), method, order in itertools.product(places, METHODS, removal.ORDERS):
        outcome.cells[seed, method, order, "linear", fraction] = {"right": rng.random((2, 12)) < 0.5}

    def accuracies(seed, fraction, order, retrains):
        return [outcome.cells[seed, m, order, "linear", fraction]["right"][retrains].mean() for m in METHODS]

    for first, second, sign in ((("morf", 1), ("lerf", 1), -1), (("morf", 1), ("morf", 0), 1)):
        each = [
            scipy.stats.spearmanr(accuracies(*p, *first), accuracies(*p, *second)).statistic for p in places
        ]
        assert outcome.consistency(first, second, "linear").value == pytest.approx(sign * np.mean(each))
