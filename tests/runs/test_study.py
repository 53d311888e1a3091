import json
import re
import signal
import subprocess
import sys

import filelock
import huggingface_hub
import numpy as np
import pytest
import sklearn.metrics
from dcam.experiments import study2
from dcam.experiments.study import plan as study_module
from dcam.experiments.study1 import STUDY

import dcam
from dcam.biases import simulated
from dcam.data import imagenette
from dcam.data.sources import open_data
from dcam.data.splitting import sampled
from dcam.io import download
from dcam.models import pretrained
from dcam.registries import BACKBONES
from dcam.training.variants import VARIANTS
from tests.support import CHECKOUT, PAPER_STUDY, hub_at, read_csv, value


def test_the_tables_hold_every_variant_and_pool_the_seeds(study):
    pooled, by_seed = (read_csv(study.folder / name) for name in ("results.csv", "results_by_seed.csv"))
    assert {row["variant"] for row in pooled} == {"regular", "mean_cam", "centre", *list(VARIANTS)[:6]}
    assert {row["variant"] for row in pooled if row["metric"] == "bias_r2"} == {
        "debiased_mb_st",
        "debiased_mb_mt",
    }
    first, second = (
        np.array([float(row["value"]) for row in by_seed if row["seed"] == seed]) for seed in "01"
    )
    assert not np.allclose(first, second)
    np.testing.assert_allclose([float(row["value"]) for row in pooled], (first + second) / 2, atol=1e-6)
    assert value(study.folder, "mean_cam", 32, "partial_pcc") == 0
    assert value(study.folder, "debiased_sb_mt", 0, "pr_auc") == value(study.folder, "regular", 0, "pr_auc")
    differences = read_csv(study.folder / "differences.csv")
    assert ("debiased_sb_mt", "finetuned_sb_st") in {(row["variant"], row["baseline"]) for row in differences}
    for row in differences:
        ours, theirs = (
            value(study.folder, row[side], row["level"], row["metric"]) for side in ("variant", "baseline")
        )
        assert float(row["value"]) == pytest.approx(ours - theirs, abs=1e-6)
    assert str(study.folder / "report.html") in study.printed.out


def test_every_model_loads_and_gives_the_reported_scores(study):
    dataset = open_data("scenes")
    test = sampled(dataset.split("test"), 10)
    labels, folder = test.labels[:, 0], study.folder / "models" / "seed1"
    clean, blurred = ([simulated("blur").render(test[i], level) for i in range(10)] for level in (0, 32))
    unbiased = dcam.load(folder / "regular").explain(clean, labels).cams
    rows = [
        r for r in read_csv(study.folder / "results_by_seed.csv") if (r["seed"], r["level"]) == ("1", "32")
    ]
    reported = {(row["variant"], row["metric"]): float(row["value"]) for row in rows}
    assert len(list(folder.iterdir())) == 7
    for path in folder.iterdir():
        result, variant = dcam.load(path).explain(blurred, labels), path.name.removesuffix("_32")
        pairs = zip(result.cams, unbiased, strict=True)
        pcc = np.mean(
            [np.corrcoef(a.ravel(), b.ravel())[0, 1] if a.any() and b.any() else 0 for a, b in pairs]
        )
        score = sklearn.metrics.average_precision_score(
            np.eye(5)[labels], result.probabilities, average="weighted"
        )
        assert (pcc, score) == pytest.approx(
            (reported[variant, "pcc"], reported[variant, "pr_auc"]), abs=5e-3
        )
        assert (result.bias_levels is not None) == variant.startswith("debiased_mb")


def test_the_report_is_self_contained_and_leads_with_the_finding(study):
    page = (study.folder / "report.html").read_text()
    assert len(re.findall('src(?:set)?="data:image', page)) == page.count(" src") and "href=" not in page
    assert re.search('class="finding">Debiasing', page) and "Heatmaps’ match" in page.partition("<h2>")[0]
    assert page.count('<td class="verdict') == len(STUDY.claims)
    assert len(list((study.folder / "figures").glob("*.pdf"))) == 4


KILLED_WHILE_SAVING = """
import os, signal, sys
import tests.conftest  # This process must round as the others do, so it needs their TensorFlow settings.
from dcam.commands import dispatcher
replace, seen = os.replace, []
def die_at_second_checkpoint(source, target):
    seen.extend([target] * str(target).endswith("debiased_mb_st.checkpoint.npz"))
    if len(seen) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    replace(source, target)
os.replace = die_at_second_checkpoint
dispatcher.main(sys.argv[1:])
"""


@pytest.mark.slow
def test_a_killed_run_carries_on_to_the_same_results(cli, study, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("DCAM_CACHE_DIR", str(tmp_path_factory.mktemp("own_cache")))
    command = [*PAPER_STUDY, f"--out={tmp_path}"]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SAVING, *command], cwd=CHECKOUT, capture_output=True
    )
    assert killed.returncode == -signal.SIGKILL
    resumed = cli(*command)
    assert "debiased_mb_st: resuming" in resumed.err and "finetuned_mb_st" not in resumed.err
    whole = [row for row in read_csv(study.folder / "results_by_seed.csv") if row["seed"] == "0"]
    assert read_csv(tmp_path / "results_by_seed.csv") == whole
    assert not list(tmp_path.rglob(".partial*"))


def test_a_busy_used_or_foreign_folder_is_refused(refusal, study, tmp_path):
    command, before = (
        [*PAPER_STUDY, "--seeds=2", f"--out={study.folder}"],
        (study.folder / "run.json").read_text(),
    )
    with filelock.FileLock(study.folder / ".lock"):
        assert "busy" in refusal(*command)
    assert "epochs was 3, now 4" in refusal(*command, "--epochs=4")
    assert (study.folder / "run.json").read_text() == before and json.loads(before)["finished"]
    (tmp_path / "thesis.tex").touch()
    assert "not a dcam run" in refusal(*PAPER_STUDY, f"--out={tmp_path}")


@pytest.fixture
def offline(server, cache, tmp_path, monkeypatch):
    """The downloads answer 404."""
    monkeypatch.setattr(imagenette, "URL", f"{server.url}/nette.tgz")
    monkeypatch.setattr(pretrained, "KERAS_WEIGHTS_URL", server.url)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub_at(server.url, tmp_path / "hub"))
    monkeypatch.setattr(download, "RETRIES", 0)
    monkeypatch.setitem(study_module.STAND_INS, "inception_v3", "tiny")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_unreachable_defaults_are_replaced_openly(cli, offline, tmp_path):
    result = cli("study1", "--preset=smoke", "--epochs=1", "--recipe=paper")
    out = tmp_path / "runs" / "study1-scenes-tiny-smoke"
    top = (out / "report.html").read_text().partition("<h2>")[0]
    for text in (result.err, (out / "run.json").read_text(), top):
        assert "Using scenes in place of" in text and "Using tiny in place of" in text


def test_each_of_study_2s_backbones_is_replaced_or_left_out_by_itself(offline, photos, tmp_path, monkeypatch):
    monkeypatch.setitem(BACKBONES, "vgg16", BACKBONES["tiny"])
    monkeypatch.setitem(BACKBONES, "resnet50_v15", BACKBONES["tiny"])

    def planned():
        plan = study_module.plan_study(study2.STUDY, data=str(photos), preset="smoke", out=tmp_path)
        return [each.model.backbone for each in (plan, *(make() for make in plan.compared))], list(plan.notes)

    names, notes = planned()
    assert names == ["tiny", "vgg16", "resnet50_v15"]
    assert notes[2].startswith("No weights, and so no results, for the paper's xception")
    # A run keeps the backbones that it began with. This note is as the first release wrote it.
    note = "Using resnet18, resnet50_v15 in place of the paper's inception_v3, vgg16, resnet50, xception: no."
    record = {"format": "dcam-run", "version": 1, "settings": {"command": "study2"}, "notes": [note]}
    (tmp_path / "run.json").write_text(json.dumps(record | {"timings": {}, "data": "photos"}))
    assert planned() == (["tiny", "resnet50_v15"], [note])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--preset=paper"], r"nette.tgz .*save it as .*downloads/nette.tgz"),
        (["--preset=smoke", "--data=imagenette"], r"save it as .*nette.tgz"),
        (["--preset=paper", "--data=scenes"], r"save it as .*keras/models/inception_v3_weights"),
        (["--preset=smoke", "--data=scenes", "--backbone=vgg16"], r"save it as .*keras/models/vgg16_weights"),
        (["--data=scenes", "--backbone=resnet18"], r"cannot fetch .*timm/resnet18.a1_in1k.*--weights"),
        (["--data=scenes", "--backbone=xception", "--weights=timm"], "xception has weights only from keras"),
        (["--backbone=alexnet"], "unknown backbone 'alexnet'; choose from inception_v3"),
        (["--preset=fast"], "unknown preset"),
        (["--seeds=0"], "seeds must be"),
        (["--epochs=0"], "epochs must be"),
        (["--learning_rate=nan"], "learning_rate must be"),
        (["--epochs=many"], "--epochs=many"),
        (["--colour=red"], "colour"),
        (["--data="], "--data needs a value"),
        (["--data=scenes", "--weights=gone.h5"], "gone.h5: no such file"),
    ],
)
def test_what_is_named_is_never_replaced_and_bad_flags_get_one_line(
    refusal, offline, tmp_path, flags, message
):
    assert re.search(message, refusal("study1", *flags))
    assert not (tmp_path / "runs").exists()
