import json
import re
import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dcam
from dcam.io.cache_folder import size_of
from dcam.kernels.fusion import fused
from dcam.runs import costs
from dcam.training import step
from tests import support
from tests.support import TINY_STUDY, exhaustive, read_csv

SMALL = ["--backbone=tiny", "--weights=none", "--preset=smoke"]


def test_tensorboard_reads_the_history(study):
    events = EventAccumulator(str(study.folder / "tensorboard/seed1/debiased_mb_mt")).Reload()
    history = json.loads((study.folder / "history/seed1/debiased_mb_mt.json").read_text())["epochs"]
    points = [(event.step, event.value) for event in events.Scalars("validation/cam")]
    np.testing.assert_allclose(
        points, [(i, row["validation_cam"]) for i, row in enumerate(history, 1)], rtol=1e-6
    )
    assert "\r" not in study.printed.err and "epoch 3, validation loss" in study.printed.err


def test_a_flagfile_a_dry_run_and_the_cache_command(cli, refusal, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("DCAM_CACHE_DIR", str(cache := tmp_path / "cache"))
    (tmp_path / "flags").write_text(
        "\n".join(["# Mine", *SMALL, "--levels=10,20", "--variants=debiased_sb_mt"])
    )
    result = cli(
        "study1", f"--flagfile={tmp_path}/flags", f"--data={photos}", f"--out={tmp_path}/run", "--dry_run"
    )
    # 21 training photos clean and at 20, and 9 test photos at three levels.
    assert re.search(r"Trunk +69 photos", result.out) and "debiased_sb_mt_20" in result.out
    assert (
        "GB of features" in result.err and not (tmp_path / "run").exists() and not size_of(cache / "features")
    )
    assert re.search(r"datasets +1 entries", cli("cache").out) and size_of(cache)
    # TensorFlow keeps the frames of a trace, so the dry run's dataset is in use until this process ends.
    monkeypatch.setenv("DCAM_CACHE_DIR", str(cache := shutil.copytree(cache, tmp_path / "idle")))
    cli("cache", "--clear=all")
    assert not size_of(cache) and "unknown --clear" in refusal("cache", "--clear=home")
    assert "gone" in refusal("study1", f"--flagfile={tmp_path}/gone")


def test_the_cache_is_as_large_as_announced(cli, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("DCAM_CACHE_DIR", str(cache := tmp_path / "cache"))
    needs, predict = [], costs.cache_need
    monkeypatch.setattr(costs, "cache_need", lambda *a: needs.append(predict(*a)) or needs[-1])
    flags = ["--levels=10,20", "--variants=debiased_sb_mt,finetuned_mb_st", "--seeds=2", "--epochs=1"]
    cli("study1", f"--data={photos}", f"--out={tmp_path}/run", *SMALL, *flags)
    assert needs[0].size == needs[0].to_write == size_of(cache / "features") > 0


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--strategy=many", "unknown strategy"),
        ("--strategy=multi_worker", "needs TF_CONFIG"),
        ("--precision=half", "unknown precision"),
    ],
)
def test_mistakes_are_named(refusal, flag, message):
    assert message in refusal(*TINY_STUDY, flag)


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_reduced_precision_is_near_float32_but_not_it(precision):
    x = images = support.keras.Input((12, 12, 4))
    x = support.layers.BatchNormalization()(support.layers.SeparableConv2D(4, 3, padding="same")(x))
    x = support.layers.Conv2D(4, 3, padding="same", activation="relu")(support.layers.ReLU()(x) + images)
    model = support.keras.Model(images, support.layers.MaxPooling2D()(support.layers.Add()([x, images])))
    support.randomise_batch_norms(model)
    features = tf.random.stateless_normal((2, 12, 12, 4), (0, 0))
    np.testing.assert_allclose(fused(model)(features), model(features), atol=1e-4)
    ours = fused(model, precision)(features)
    assert ours.dtype == tf.float32 and 1e-5 < np.abs(ours - model(features)).max() < 0.2


def histories(cli, folder, data, *variants):
    for name, flags in enumerate(variants):
        cli("train", f"--data={data}", f"--out={folder}/{name}", *SMALL, *flags)
        yield json.loads(next(folder.glob(f"{name}/history/seed0/debiased*")).read_text())["epochs"][-1]


@pytest.mark.slow
def test_float16_recovers_from_an_overflowing_loss_scale(cli, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(step, "_FIRST_LOSS_SCALE", 2.0**24)
    flags = ["--recipe=paper", "--epochs=12", "--nocosine_decay", "--precision=mixed_float16"]
    scales, run = [], step.Step.run
    monkeypatch.setattr(step.Step, "run", lambda *a: (scales.append(float(a[0].loss_scaling[0])), run(*a))[1])
    list(histories(cli, tmp_path, photos, flags))
    losses = [
        row["train_label"]
        for row in json.loads((tmp_path / "0/history/seed0/regular.json").read_text())["epochs"]
    ]
    assert 1 < scales[-2] < 2**24 and losses[-1] < losses[0] - 0.01
    assert {layer.compute_dtype for layer in dcam.load(tmp_path / "0").keras_model._flatten_layers()} == {
        "float32"
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "recipe"),
    [("scenes-attributes", "paper"), *exhaustive(("scenes", "deep"), ("scenes-captions", "paper"))],
)
def test_xla_trains_every_task_alike(cli, tmp_path, kind, recipe):
    cli(
        "prepare",
        "scenes",
        f"--kind={kind}",
        "--train_per_class=4",
        "--test_per_class=2",
        f"--out={tmp_path}/data",
    )
    flags = [
        f"--recipe={recipe}",
        *(["--level_dropout=0"] if recipe == "paper" else []),
        "--epochs=1",
        "--batch_size=20",
        "--image_size=32",
        "--levels=0.5",
    ]
    plain, compiled = histories(cli, tmp_path, tmp_path / "data", flags, [*flags, "--xla"])
    assert compiled == pytest.approx(plain, rel=0.02)
    for ours, theirs in zip(*(read_csv(tmp_path / name / "results.csv") for name in "01"), strict=True):
        assert ours["metric"] != "pcc" or float(ours["value"]) == pytest.approx(
            float(theirs["value"]), abs=0.02
        )
