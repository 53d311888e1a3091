import functools
import json
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
from PIL import Image, ImageFilter

import dcam
from dcam.biases import simulated
from dcam.data import images
from dcam.data.dataset import Dataset
from dcam.data.sources import open_data
from dcam.evaluation.evaluator import Evaluator
from dcam.runs import evaluate
from tests.support import read_csv, small_classifier, value


def test_train_reports_before_and_after_and_evaluate_agrees(cli, trained, photos, tmp_path):
    scored = {(row["variant"], row["level"]) for row in read_csv(trained / "results.csv")}
    assert scored >= {(name, x) for name in ("regular", "debiased_mb_deep") for x in ("0", "60", "120")}
    assert value(trained, "debiased_mb_deep", 120, "pcc") > value(trained, "mean_cam", 120, "pcc") + 0.3
    cli("evaluate", f"--model={trained}", f"--data={photos}", f"--out={tmp_path}", "--batch_size=8")
    # On some processors the two commands round differently in float32's last digit.
    again, first = (pd.read_csv(run / "results.csv") for run in (tmp_path, trained))
    pd.testing.assert_frame_equal(again, first, rtol=0, atol=1e-6)


def test_a_sample_scores_as_those_photos_would_alone(cli, trained, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate, "Evaluator", functools.partial(Evaluator, sample=5))
    cli("evaluate", f"--model={trained}", f"--data={photos}", f"--out={tmp_path}", "--batch_size=8")
    rows = [row for row in read_csv(tmp_path / "results.csv") if row["variant"] != "mean_cam"]
    for row in rows:
        is_sampled = row["level"] in ("60", "") or row["metric"].endswith("jpeg")
        assert row["n"] == ("5" if is_sampled else "12")
    work, some = trained / "work/seed0", [0, 2, 5, 8, 11]
    ours, clean = (
        np.load(work / name) for name in ("predictions/debiased_mb_deep@60.0@bias0.npz", "teacher@test.npz")
    )
    matches = [np.corrcoef(ours["cams"][n].ravel(), clean["cams"][n].ravel())[0, 1] for n in some]
    assert value(tmp_path, "debiased_mb_deep", 60, "pcc") == pytest.approx(np.mean(matches), abs=1e-4)
    truth = np.eye(3)[open_data(photos).split("test").labels[some, 0]]
    area = sklearn.metrics.average_precision_score(truth, ours["probabilities"][some], average="weighted")
    assert value(tmp_path, "debiased_mb_deep", 60, "pr_auc") == pytest.approx(area)
    assert "checks take 5 of them" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_evaluate_tests_all_of_a_new_folder_with_some_of_the_classes(cli, refusal, trained, photos, tmp_path):
    for name in ("green", "red"):
        for path in shutil.copytree(photos / name, tmp_path / "<b>new" / name).iterdir():
            Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(path)
    command = ["evaluate", f"--model={trained}", f"--data={tmp_path}/<b>new", f"--out={tmp_path}/out"]
    cli(*command, "--levels=10")
    assert {row["n"] for row in read_csv(tmp_path / "out" / "results.csv")} == {"40"}
    assert value(tmp_path / "out", "regular", 0, "accuracy") > 0.9
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;b&gt;new" in page and "<b>new" not in page
    (tmp_path / "<b>new" / "red").rename(tmp_path / "<b>new" / "mauve")
    assert "no class mauve" in refusal(*command)


@pytest.mark.parametrize(
    "depth",
    [
        {"cut_layer": "input"},
        pytest.param({"recipe": "deep"}, marks=[pytest.mark.slow, pytest.mark.exhaustive]),
    ],
)
def test_debias_leaves_the_model_alone_and_its_map_is_a_true_grad_cam(photos, teacher, depth):
    model = keras.saving.load_model(teacher)
    weights, config = model.get_weights(), model.to_json()
    debiased = dcam.debias(model, photos, preset="smoke", method="hirescam", **depth)
    assert model.to_json() == config and all(map(np.array_equal, model.get_weights(), weights))
    parts = {layer.name: layer for layer in debiased.keras_model.layers}
    head = parts["head"].layers[2].head
    deployed = keras.Sequential([keras.Input((32, 32, 3)), parts["trunk"], parts["tail"], head])
    batch = debiased.resized(
        [simulated("blur").apply(dcam.read_image(x), 32) for x in photos.glob("*/00.png")]
    )
    cams = debiased.explain(batch, 1).cams
    np.testing.assert_allclose(cams, dcam.grad_cam(deployed, batch, 1, method="hirescam"), atol=1e-4)
    assert not np.allclose(cams, dcam.grad_cam(model, batch, 1, method="hirescam"), atol=1e-3)


@pytest.mark.parametrize("mistake", [{"classes": ["green", "red", "blue"]}, {"scaling": "unit"}])
@pytest.mark.slow
def test_a_wrong_class_order_or_scaling_gets_a_warning(photos, teacher, mistake):
    with pytest.warns(UserWarning, match="near chance.*its classes.*scaling"):
        dcam.debias(teacher, photos, preset="smoke", epochs=1, variant="finetuned_sb_st", **mistake)


@pytest.mark.slow
def test_real_pairs_give_a_model_without_a_level(cli, refusal, photos, teacher, tmp_path):
    for path in photos.rglob("*.png"):
        (partner := tmp_path / "real" / path.relative_to(photos).with_suffix(".jpg")).parent.mkdir(
            parents=True, exist_ok=True
        )
        red, green, blue = Image.open(path).resize((128, 96)).filter(ImageFilter.BoxBlur(4)).split()
        Image.merge("RGB", [red, green.point(lambda x: x + 90), blue.point(lambda x: x // 2)]).save(partner)
    Image.new("RGB", (96, 128)).save(tmp_path / "real" / "red" / "03.jpg")
    out = tmp_path / "run"
    result = cli(
        "train",
        f"--data={photos}",
        f"--degraded={tmp_path}/real",
        f"--model={teacher}",
        f"--out={out}",
        "--batch_size=4",
        "--learning_rate=5e-3",
        "--clean_share=0.5",
        "--feature_weight=30",
    )
    assert "03.jpg: has another shape" in result.err
    assert value(out, "debiased_sb_deep", 1, "pcc") > value(out, "regular", 1, "pcc") + 0.1
    assert value(out, "debiased_sb_deep", 0, "accuracy") > 0.8
    cli("explain", f"--model={out}", f"--out={tmp_path}/maps", tmp_path / "real" / "red" / "00.jpg")
    assert read_csv(tmp_path / "maps" / "explanations.csv")[0]["bias_level"] == ""
    assert "real pairs" in refusal("evaluate", f"--model={out}", f"--data={photos}", f"--out={tmp_path}/no")


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_table_with_several_labels_trains_a_multi_label_model(cli, refusal, photos, teacher, tmp_path):
    labels = {"red": "red;warm", "green": "green", "blue": ""}
    rows = [f"{path},{labels[path.parent.name]}" for path in sorted(photos.rglob("*.png"))]
    (tmp_path / "t.csv").write_text("\n".join(["file,label", *rows]))
    cli("prepare", "csv", f"--source={tmp_path}/t.csv", f"--out={tmp_path}/data")
    command = ["train", f"--data={tmp_path}/data", f"--out={tmp_path}/run"]
    assert "several labels" in refusal(*command, f"--model={teacher}")
    cli(*command, "--backbone=tiny", "--weights=none", "--learning_rate=0.02", "--batch_size=4", "--epochs=8")
    counts = {row["metric"]: row["n"] for row in read_csv(tmp_path / "run" / "results.csv")}
    assert (counts["pr_auc"], counts["pcc"]) == ("12", "8")
    model = dcam.load(tmp_path / "run")
    scores = model.explain([dcam.read_image(photos / "red" / "00.png")]).probabilities[0]
    assert model.classes == ["green", "red", "warm"] and (scores > 0.5).tolist() == [False, True, True]


def test_mistakes_about_the_model_get_one_line(refusal, photos, teacher, tmp_path):
    command = ["train", f"--data={photos}", f"--out={tmp_path}/out"]
    small_classifier(units=4).save(tmp_path / "four.keras")
    (tmp_path / "text.keras").write_text("hello")
    assert "scores 4 classes, but photos has 3" in refusal(*command, f"--model={tmp_path}/four.keras")
    assert "text.keras: is neither" in refusal(*command, f"--model={tmp_path}/text.keras")
    assert "backbone applies only without" in refusal(*command, f"--model={teacher}", "--backbone=vgg16")
    assert "unknown scaling" in refusal(*command, f"--model={teacher}", "--scaling=255")
    assert "no class blue" in refusal(*command, f"--model={teacher}", "--classes=a,green,red")
    assert "unknown bias" in refusal(*command, "--bias=rain")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_bundle_gives_nothing_clean_away_and_trains_alone(
    cli, refusal, photos, teacher, tmp_path, monkeypatch
):
    exif = Image.Exif()
    exif[0x013B] = "SECRET owner"
    for path in photos.rglob("*.png"):
        (folder := tmp_path / "SECRET_folder" / path.parent.name).mkdir(parents=True, exist_ok=True)
        Image.open(path).save(folder / f"SECRET_{path.stem}.jpg", exif=exif, quality=95)
    (folder / "SECRET_broken.jpg").touch()
    clean = np.stack([dcam.read_image(path) for path in sorted(folder.parent.rglob("SECRET_[0-9]*.jpg"))])
    monkeypatch.setenv("DCAM_CACHE_DIR", str(tmp_path / "owner_cache"))
    bundle = tmp_path / "bundle"
    assert "give --levels" in refusal("bundle", f"--data={photos}", f"--out={bundle}")
    assert "outside the bundle" in refusal(
        "bundle", f"--data={photos}", f"--out={bundle}", "--levels=9", f"--sheet={bundle}/a.png"
    )
    assert "--adapter_cost" not in cli("bundle", "--helpfull").out
    assert "leaves it clean" in refusal(
        "bundle", f"--data={folder.parent}", f"--model={teacher}", f"--out={bundle}", "--levels=1"
    )
    cli("bundle", f"--data={folder.parent}", f"--model={teacher}", f"--out={bundle}", "--levels=30,60")
    assert Image.open(tmp_path / "bundle-exposed.png").height > 1000
    shutil.rmtree(folder.parent)
    shutil.rmtree(tmp_path / "owner_cache")

    assert {path.suffix for path in bundle.iterdir()} == {".json", ".tfrecord"}
    content = b"".join(path.read_bytes() for path in bundle.iterdir())
    assert not any(word in content for word in (b"SECRET", b"Exif", b"eXIf", b"mine.keras", bytes(tmp_path)))
    records, accounted = Dataset(bundle).split("train", "test"), 0
    for example in map(records.__getitem__, range(len(records))):
        assert 30 <= example.level <= 60 and example.cams.shape == (64,) and example.mask is None
        for frame in (example.image, *example.degraded):
            assert np.abs(clean.astype(int) - images.decode(frame)).mean(axis=(1, 2, 3)).min() > 5
            accounted += len(frame)
    # Beyond the pictures there is room for a map and the keys, but not for features or weights.
    assert len(records) == 60 and len(content) - accounted < 60 * 700

    cli(
        "train",
        f"--data={bundle}",
        "--backbone=tiny",
        "--weights=none",
        f"--out={tmp_path}/run",
        "--learning_rate=0.01",
        "--batch_size=4",
    )
    assert value(tmp_path / "run", "debiased_mb_deep", 60, "pcc") > value(
        tmp_path / "run", "mean_cam", 60, "pcc"
    )
    assert value(tmp_path / "run", "debiased_mb_deep", 60, "accuracy") > 0.9
    assert (tmp_path / "run" / "history" / "seed0" / "finetuned_mb_st.json").exists()
    assert "teacher.npz" not in json.loads((tmp_path / "run" / "model" / "model.json").read_text())["files"]
    result = cli("evaluate", f"--model={tmp_path}/run", f"--data={photos}", f"--out={tmp_path}/scores")
    assert "has no teacher" in result.out
