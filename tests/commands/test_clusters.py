"""Several devices and workers give a single device's weights and scores."""

import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import dcam
from tests.support import CHECKOUT, read_csv

pytestmark = pytest.mark.slow
# Batches of 7 and 6 photos, which two devices cannot share evenly, and a test batch for one worker alone.
FLAGS = ["--backbone=tiny", "--weights=none", "--preset=smoke", "--train_photos=30", "--batch_size=7"]
FLAGS += ["--test_photos=15", "--levels=32", "--recipe=deep"]


@pytest.fixture(scope="module", autouse=True)
def optimised_graphs():
    """The other processes optimise their graphs, and a run here must round as they do."""
    options = {"disable_meta_optimizer": False, "arithmetic_optimization": False}
    tf.config.optimizer.set_experimental_options(options)
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})


def launch(photos, out, *flags, **variables):
    command = [
        sys.executable,
        "-m",
        "tests.launcher",
        "train",
        f"--data={photos}",
        f"--out={out}",
        *FLAGS,
        *flags,
    ]
    return subprocess.Popen(
        command, cwd=CHECKOUT, env=os.environ | variables, stderr=subprocess.PIPE, text=True
    )


def finish(process, code=0):
    try:
        log = process.communicate(timeout=200)[1]
    finally:
        process.kill()
    assert process.returncode == code, log[-3000:]
    return log


def workers(photos, out, cache, **second):
    """The second is given a folder of its own, which it must never touch."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]}
    configs = (json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}}) for i in (0, 1))
    return [
        launch(photos, folder, "--strategy=multi_worker", TF_CONFIG=config, DCAM_CACHE_DIR=str(cache), **more)
        for config, folder, more in zip(configs, (out, f"{out}-second"), ({}, second), strict=True)
    ]


@pytest.fixture(scope="module")
def single(cli, photos, tmp_path_factory):
    cli("train", f"--data={photos}", f"--out={(out := tmp_path_factory.mktemp('single'))}", *FLAGS)
    return out


def assert_same(out, single, tolerance=2e-4):
    for pair in zip(*(dcam.load(folder).keras_model.get_weights() for folder in (out, single)), strict=True):
        np.testing.assert_allclose(*pair, atol=tolerance, rtol=0)
    for ours, theirs in zip(*(read_csv(folder / "results.csv") for folder in (out, single)), strict=True):
        assert ours["n"] == theirs["n"]
        assert float(ours["value"]) == pytest.approx(float(theirs["value"]), abs=10 * tolerance)
    histories = (
        json.loads((f / "history/seed0/debiased_mb_deep.json").read_text())["epochs"] for f in (out, single)
    )
    for ours, theirs in zip(*histories, strict=True):
        assert ours == pytest.approx(theirs, rel=10 * tolerance, abs=0)


@pytest.mark.exhaustive
def test_two_devices(photos, single, tmp_path):
    log = finish(
        launch(
            photos, tmp_path / "run", "--strategy=mirrored", DEVICES="2", DCAM_CACHE_DIR=str(tmp_path / "c")
        )
    )
    assert "2 on each of 1 workers" in log
    assert_same(tmp_path / "run", single)


@pytest.mark.exhaustive
def test_two_devices_skip_the_same_overflowing_steps_in_float16(cli, photos, tmp_path):
    flags = [
        "--precision=mixed_float16",
        "--recipe=paper",
        "--level_weight=1e4",
        "--level_dropout=0",
        "--level_units=16",
        "--epochs=4",
    ]
    cli("train", f"--data={photos}", f"--out={tmp_path}/one", *FLAGS, *flags)
    finish(launch(photos, tmp_path / "two", "--strategy=mirrored", *flags, DEVICES="2"))
    files = (tmp_path / name / "history/seed0/debiased_mb_mt.json" for name in ("one", "two"))
    one, two = (json.loads(file.read_text())["epochs"] for file in files)
    assert two[-1] == pytest.approx(one[-1], rel=0.05)


def test_two_workers_of_which_one_is_killed(photos, single, tmp_path):
    out = tmp_path / "run"
    chief, second = workers(photos, out, tmp_path / "c", SIGNAL=f"{signal.SIGKILL},18")
    finish(second, -signal.SIGKILL)
    assert finish(chief, 1).splitlines()[-1].startswith("error: lost touch")
    logs = [finish(process) for process in workers(photos, out, tmp_path / "c")]
    assert "1 on each of 2 workers" in logs[0] and "resuming in epoch 2" in logs[0]
    assert not (tmp_path / "run-second").exists()
    assert_same(out, single)


@pytest.mark.exhaustive
def test_sigterm_saves_in_the_middle_of_an_epoch(cli, photos, single, tmp_path):
    assert "carries on" in finish(launch(photos, tmp_path, SIGNAL=f"{signal.SIGTERM},16"), 143)
    with np.load(tmp_path / "work/seed0/debiased_mb_deep.checkpoint.npz") as saved:
        assert json.loads(str(saved["midway"]))["steps"] == 2
    cli("train", f"--data={photos}", f"--out={tmp_path}", *FLAGS)
    assert_same(tmp_path, single, tolerance=0)


def test_two_slurm_tasks_stop_on_a_sigterm_before_any_training(photos, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    job = {"SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_STEP_TASKS_PER_NODE": "2", "DCAM_PORT": port}
    tasks = [launch(photos, tmp_path, "--strategy=slurm", SLURM_PROCID=rank, **job) for rank in "01"]
    try:
        assert any("1 on each of 2 workers" in line for line in tasks[0].stderr)
    finally:
        for task in tasks:  # As Slurm does.
            task.send_signal(signal.SIGTERM)
    try:
        assert "epoch" not in finish(tasks[0], 143)
        tasks[1].communicate(timeout=60)  # It may lose its chief before it gets to its own signal.
    finally:
        tasks[1].kill()
