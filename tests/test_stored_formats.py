"""What a release wrote must open in every later one. The files in stored/ are never regenerated."""

import io
import json
import shutil

import keras
import numpy as np
import pytest
from dcam.experiments.survey import tidy
from dcam.experiments.survey.stimulus_set import Stimuli
from dcam.experiments.survey.store import Store
from PIL import Image

import dcam
from dcam.data import images
from dcam.data.sources import open_data
from dcam.recipes import paper
from tests.support import CHECKOUT, read_csv

STORED = CHECKOUT / "tests" / "stored"


@pytest.mark.parametrize("name", ["dataset-1", "bundle-1"])
def test_version_1_datasets(name):
    dataset = open_data(STORED / name)
    assert (dataset.classes, dataset.counts) == (["blue", "green", "red"], {"train": 12, "test": 3})
    test = dataset.split("test")
    for position in range(3):
        brightest = images.decode(test[position].image).mean(axis=(0, 1)).argmax()
        assert dataset.classes[test.labels[position, 0]] == ["red", "green", "blue"][brightest]
        assert (test[position].cams is not None) == (name == "bundle-1")


def test_a_version_3_dataset_of_unlabelled_pairs_in_groups():
    dataset = open_data(STORED / "pairs-3")
    assert (dataset.classes, dataset.counts, dataset.has_labels) == ([], {"train": 4, "test": 2}, False)
    test = dataset.split("test")
    assert len(set(test.groups)) == 1 and test[0].group not in dataset.split("train").groups
    assert images.decode(test[0].degraded[0]).mean() < images.decode(test[0].image).mean() / 2


def test_a_version_4_dataset_with_boxes_and_a_transparent_photo():
    photos = open_data(STORED / "boxes-4").split("test")
    example = photos.stored(0)
    assert example.boxes == ((example.labels[0], (0.25, 0.125, 0.75, 0.625)),)
    assert images.read_samples(io.BytesIO(example.image)).shape == (8, 8, 4)


@pytest.mark.parametrize(("version", "run"), [(1, "run-1"), (3, "model-3"), (5, "run-7")])
def test_a_classifier_of_each_version_gives_the_answers_that_it_gave(version, run):
    expected = np.load(STORED / f"answers-{version}.npz")
    result = dcam.load(STORED / run).explain(expected["images"])
    for name in expected.keys() - {"images"}:
        np.testing.assert_allclose(getattr(result, name), expected[name], atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "input_name", "warnings"), [("run-1", "image", 1), ("model-3", "input_layer_1", 0)]
)
def test_only_version_3_knows_how_its_users_model_was_called(run, input_name, warnings, tmp_path, warned):
    file = dcam.load(STORED / run).export(tmp_path, format="keras")
    assert keras.saving.load_model(file).input.name == input_name and len(warned) == warnings


@pytest.mark.parametrize("version", [2, 4])
def test_a_captioner_of_each_version_says_of_a_version_2_dataset_what_it_said(version):
    photos = open_data(STORED / "captions-2").split("test")
    expected, model = np.load(STORED / f"answers-{version}.npz"), dcam.load(STORED / f"captioner-{version}")
    assert photos.captions.tolist() == ["a red square", "a green square", "a blue square"]
    result = model.explain([images.decode(photos[i].image) for i in range(3)])
    assert result.captions == expected["captions"].tolist()
    for name in ("probabilities", "cams", "word_cams", "bias_levels"):
        np.testing.assert_allclose(getattr(result, name), expected[name], atol=2e-3)


def test_version_1_stimuli_and_simulated_answers():
    store = Store(STORED / "survey-1")
    assert Stimuli.read(STORED / "stimuli-1").chosen([]) == store.setup["chosen"]
    people, ratings = tidy.tables(store)
    assert people["status"].tolist() == ["included"] * 2
    expected = read_csv(STORED / "survey-1" / "answers.csv")
    for name in ("cam", "blur", "truthfulness", "helpfulness", "reason"):
        assert ratings[name].astype(str).tolist() == [row[name] for row in expected]


@pytest.mark.parametrize("folder", ["survey-2", "survey-3"])
def test_answers_of_later_versions(folder):
    people, ratings = tidy.tables(Store(STORED / folder))
    assert (people["status"].tolist(), people["code"].tolist()) == (["included"] * 2, ["DONE", ""])
    expected = read_csv(STORED / "survey-2" / "answers.csv")
    for name in ("cam", "blur", "cells", "truthfulness"):
        assert ratings[name].astype(str).tolist() == [row[name] for row in expected]


PAPER = ["--recipe=paper", "--learning_rate=1e-3", "--cam_weight=50"]


def command(name, tmp_path):
    out = shutil.copytree(STORED / name, tmp_path / "run")
    files = [f"--data={STORED}/dataset-1", f"--model={STORED}/teacher.keras", f"--out={out}"]
    return ["train", *files, "--batch_size=4", "--levels=100"]


@pytest.fixture
def changed_preset(monkeypatch):
    """As if a later release had tuned `quick`."""
    monkeypatch.setitem(paper._QUICK, "warm_up", 0.4)


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("run-1", PAPER),
        ("run-6", []),
        ("run-7", []),
    ],
)
def test_a_run_of_each_version_is_resumed_without_training(cli, tmp_path, changed_preset, name, more):
    assert "kept epoch" not in cli(*command(name, tmp_path), "--epochs=2", *more).err
    rows = read_csv(tmp_path / "run/results.csv")
    assert all(row in rows for row in read_csv(STORED / name / "results.csv"))


def test_a_run_that_began_with_a_flag_is_not_resumed_without_it(refusal, tmp_path):
    assert "epochs was 2" in refusal(*command("run-6", tmp_path))


def test_a_run_of_a_version_that_was_never_released_is_named(refusal, tmp_path):
    words, file = command("run-6", tmp_path), tmp_path / "run/run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 4}))
    assert "version 4, which no release wrote" in refusal(*words)


def test_a_deep_run_stopped_in_mid_epoch_ends_as_it_did_in_its_own_release(cli, tmp_path, changed_preset):
    assert (
        "resuming in epoch 2"
        in cli(*command("run-1-unfinished", tmp_path), "--epochs=2", "--level_units=8").err
    )
    files = (tmp_path / "run/history/seed0/debiased_mb_deep.json", STORED / "history-1.json")
    ours, theirs = (json.loads(file.read_text())["epochs"] for file in files)
    assert len(ours) == 2 and ours[1] == pytest.approx(theirs[1], rel=0.01, abs=1e-6)


def large_photos(root):
    """Some are copies of each other, and one class is transparent."""
    rng = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green", "blue"]):
        (root / name).mkdir(parents=True)
        for number in range(6):
            pixels = rng.integers(60, 120, (3, 11, 3 + (name == "red")), np.uint8)
            pixels[..., channel] = 255
            Image.fromarray(pixels).resize((1100, 30)).save(root / name / f"{number}.png")
        shutil.copy(root / name / "0.png", root / name / "copy.png")
    return root


def test_a_version_6_run_on_large_photos_resumes_with_the_data_that_it_had(cli, refusal, tmp_path):
    words = [*command("run-6-large", tmp_path), f"--data={large_photos(tmp_path / 'large')}"]
    words += ["--recipe=full", "--epochs=1", "--level_units=8"]
    for _ in range(2):  # The second opens the record as the first wrote it back.
        assert "kept epoch" not in cli(*words).err
    ours, theirs = (read_csv(folder / "results.csv") for folder in (tmp_path / "run", STORED / "run-6-large"))
    assert ours == theirs
    (tmp_path / "large/red/1.png").unlink()
    assert "their split changed" in refusal(*words)
