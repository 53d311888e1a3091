"""Unlabelled photos, real pairs in groups, and classes that have no photos."""

import json
import shutil

import keras
import numpy as np
import pytest
from PIL import Image

import dcam
from dcam.data.sources import open_data
from dcam.metrics import mean, pcc
from dcam.metrics.intervals import Bootstrap, Estimate
from tests.support import read_csv, value


@pytest.fixture(scope="module")
def plain(photos, tmp_path_factory):
    """A plain folder, and beside it a table of those photos with dark partners, in ten groups."""
    root = tmp_path_factory.mktemp("unlabelled")
    for name in ("clean", "dark"):
        (root / name).mkdir()
    rows = ["Our rig", "", "File;Degraded;Group"]
    for number, path in enumerate(sorted(photos.glob("*/*"))):
        shutil.copy(path, root / f"clean/{number}.png")
        Image.open(path).point(lambda x: x // 8).save(root / f"dark/{number}.png")
        rows.append(f"clean/{number}.png;dark/{number}.png;scene {number % 10}")
    (root / "pairs.csv").write_text("\n".join(rows))
    return root / "clean"


def test_pairs_are_scored_for_the_teachers_class(cli, plain, teacher, tmp_path):
    printed = cli("evaluate", f"--model={teacher}", f"--data={plain.parent}/pairs.csv", f"--out={tmp_path}")
    assert "have no labels" in printed.out and "a contrast stretch" in (tmp_path / "report.html").read_text()
    model = keras.saving.load_model(teacher)
    clean, dark = (
        keras.ops.image.resize(np.float32([dcam.read_image(f) for f in sorted(folder.iterdir())]), (32, 32))
        for folder in (plain, plain.parent / "dark")
    )
    classes, guesses = (np.argmax(model(each), axis=1) for each in (clean, dark))
    expected = pcc(*(dcam.grad_cam(model, each, classes) for each in (clean, dark))).mean()
    assert value(tmp_path, "regular", 1, "pcc") == pytest.approx(expected, abs=0.01)
    assert value(tmp_path, "regular", 1, "agreement") == pytest.approx((classes == guesses).mean(), abs=0.02)
    photos = np.float32([dcam.read_image(file) for file in sorted((plain.parent / "dark").iterdir())])
    low, high = np.percentile(photos, (1, 99), axis=(1, 2), keepdims=True)
    bright = keras.ops.image.resize(255 * ((photos - low) / (high - low)).clip(0, 1), (32, 32))
    expected = pcc(*(dcam.grad_cam(model, each, classes) for each in (clean, bright))).mean()
    assert value(tmp_path, "restored", 1, "pcc") == pytest.approx(expected, abs=0.02)
    assert not {"accuracy", "pr_auc", "pcc_wrong"} & {
        row["metric"] for row in read_csv(tmp_path / "results.csv")
    }


def test_no_group_is_divided(cli, plain, teacher, tmp_path):
    dataset = open_data(plain.parent / "pairs.csv")
    train, test = (set(dataset.split(name).groups) for name in ("train", "test"))
    assert (len(train), len(test)) == (8, 2) and not train & test
    printed = cli("train", f"--model={teacher}", f"--data={dataset.folder}", f"--out={tmp_path}", "--dry_run")
    assert "42 train, 6 validation, 12 test" in printed.err


def test_intervals_over_groups_cover_the_truth():
    rng, groups = np.random.default_rng(0), np.arange(400) // 10
    samples = rng.normal(size=(200, 40))[:, groups] + 0.3 * rng.normal(size=(200, 400))

    def coverage(bootstrap):
        estimates = (Estimate.of(bootstrap.replicates(mean, each)) for each in samples)
        return np.mean([each.low < 0 < each.high for each in estimates])

    assert 0.9 < coverage(Bootstrap(400, groups)) < 0.98 and coverage(Bootstrap(400)) < 0.6


@pytest.mark.slow
def test_a_plain_folder_is_trained_on_and_bundled(cli, plain, teacher, tmp_path):
    flags = [f"--model={teacher}", f"--data={plain}", "--bias=fog", "--levels=1", "--batch_size=8"]
    cli("train", *flags, f"--out={tmp_path}/run")
    assert dcam.load(tmp_path / "run").classes == ["0", "1", "2"]
    before, after = (value(tmp_path / "run", name, 1, "pcc") for name in ("regular", "debiased_mb_deep"))
    assert after > before and value(tmp_path / "run", "debiased_mb_deep", 0, "agreement") == 1
    assert "kept epoch" not in cli("train", *flags, f"--out={tmp_path}/run").err
    cli("bundle", *flags, "--classes=blue,green,red", f"--out={tmp_path}/bundle")
    counts = [part["class_counts"] for part in open_data(tmp_path / "bundle").manifest["splits"].values()]
    assert np.sum(counts, axis=0).tolist() == [20, 20, 20]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_class_without_photos_keeps_its_head(cli, photos, teacher, tmp_path):
    shutil.copytree(photos, tmp_path / "two", ignore=shutil.ignore_patterns("red"))
    flags = [f"--model={teacher}", "--classes=blue,green,red", "--levels=120", "--batch_size=8"]
    assert (
        "2 of the model's 3 classes"
        in cli("train", *flags, f"--data={tmp_path}/two", f"--out={tmp_path}/run").out
    )
    assert json.loads((tmp_path / "run/run.json").read_text())["settings"]["deep"]["soft_labels"]
    model = dcam.load(tmp_path / "run")
    np.testing.assert_array_equal(
        model.classifier.get_weights()[-2], keras.saving.load_model(teacher).get_weights()[-2]
    )
    red = model.explain([dcam.read_image(path) for path in (photos / "red").iterdir()])
    assert (red.probabilities.argmax(axis=1) == 2).all()


def test_what_needs_labels_says_so(refusal, plain, teacher, tmp_path):
    flags = [f"--data={plain}", f"--out={tmp_path}/out"]
    assert "a model must name the classes" in refusal("train", *flags)
    assert "ROAD follows each photo's label" in refusal("road", f"--model={teacher}", *flags)
    (table := plain.parent / "species.csv").write_text("file,species\nclean/0.png,cat\nclean/1.png,dog")
    assert "--columns=label=species" in refusal("evaluate", f"--model={teacher}", f"--data={table}", flags[1])
