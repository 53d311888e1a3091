"""What a GPU server or a scheduler would meet, as far as it can be tried on a CPU."""

import json
import os
import signal
import socket
import subprocess
import sys
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.framework import config, func_graph

import dcam
from dcam.commands import slurm
from dcam.io import progress
from dcam.io.devices import announce_device
from tests.support import CHECKOUT, small_classifier

# The kernels that raise on a GPU under `enable_op_determinism`, by their messages in TensorFlow 2.22.
REFUSED_ON_A_GPU = {
    *("AdjustContrast", "AdjustContrastv2", "Bincount", "DenseBincount", "Svd", "Timestamp"),
    *("CropAndResizeGradBoxes", "CropAndResizeGradImage", "ResizeNearestNeighborGrad"),
    *("Dilation2DBackpropFilter", "Dilation2DBackpropInput", "MaxPoolGradWithArgmax"),
    *("FakeQuantWithMinMaxVarsGradient", "FakeQuantWithMinMaxVarsPerChannelGradient"),
    *("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3", "SparseTensorDenseMatMul"),
    *("SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"),
    *("ScatterAdd", "ScatterSub", "ScatterMul", "ScatterDiv", "ScatterUpdate"),
    *("SegmentProd", "UnsortedSegmentProd"),
}


@pytest.fixture(scope="module")
def pooling_model(tmp_path_factory):
    layers = small_classifier().layers
    model = keras.Sequential(
        [keras.Input((32, 32, 3)), *layers[:2], keras.layers.MaxPooling2D(), *layers[2:]]
    )
    model.save(path := tmp_path_factory.mktemp("pooling") / "m.keras")
    return path


@pytest.mark.slow
@pytest.mark.exhaustive
def test_no_compiled_function_has_an_op_that_a_deterministic_gpu_refuses_or_whose_rounding_varies(
    cli, photos, pooling_model, tmp_path, monkeypatch
):
    # Some of TensorFlow's functions choose their ops by this, which the commands set in their own process.
    monkeypatch.setattr(config, "is_op_determinism_enabled", lambda: True)
    keras.utils.set_random_seed(0)
    ops, terms, trace = set(), set(), func_graph.func_graph_from_py_func

    def recording(*arguments, **options):
        graph = trace(*arguments, **options)
        ops.update(operation.type for operation in graph.get_operations())
        terms.update(len(each.inputs) for each in graph.get_operations() if each.type == "AddN")
        return graph

    monkeypatch.setattr(func_graph, "func_graph_from_py_func", recording)
    brief, own = ["--preset=smoke", "--epochs=1", "--levels=0.5"], [f"--model={pooling_model}"]
    cli("train", f"--data={photos}", *own, *brief, f"--out={tmp_path}/deep")
    for kind in ("scenes", "scenes-attributes", "scenes-captions"):
        sizes = ["--train_per_class=4", "--test_per_class=2"]
        cli("prepare", "scenes", f"--kind={kind}", *sizes, f"--out={tmp_path}/{kind}")
        flags = ["--backbone=tiny", "--weights=none", "--recipe=paper", "--linear_probe"]
        cli("train", f"--data={tmp_path}/{kind}", *flags, *brief, f"--out={tmp_path}/{kind}-run")
    cli("road", f"--data={photos}", *own, "--preset=smoke", "--fractions=0.5", f"--out={tmp_path}/road")
    cli("road-study", f"--data={photos}", "--preset=smoke", f"--out={tmp_path}/grid")
    images = np.random.default_rng(0).random((2, 16, 16, 3))
    dcam.road.train_gain(images, steps=1)(images, images[..., 0] > 0.5)
    assert {"MaxPoolGrad", "Conv2DBackpropFilter", "DepthToSpace"} <= ops  # The gradients were seen.
    assert sorted(ops & REFUSED_ON_A_GPU) == []
    assert max(terms) == 2


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_deep_recipe_repeats_exactly_in_processes_with_several_threads(photos, tmp_path):
    flags = [f"--data={photos}", "--backbone=resnet18", "--weights=none", "--image_size=96", "--levels=8"]
    command = [sys.executable, "-m", "dcam", "train", *flags, "--preset=smoke", "--precision=float32"]
    variables = {name: value for name, value in os.environ.items() if not name.endswith("_THREADS")}
    for out in "ab":
        subprocess.run([*command, f"--out={tmp_path / out}"], cwd=CHECKOUT, env=variables, check=True)
    np.testing.assert_equal(*(dcam.load(tmp_path / out).keras_model.get_weights() for out in "ab"))


@pytest.mark.slow
@pytest.mark.exhaustive
def test_xla_retrains_a_max_pool_in_a_process_of_its_own(photos, pooling_model, tmp_path):
    flags = [f"--data={photos}", f"--model={pooling_model}", f"--out={tmp_path}", "--recipe=full", "--xla"]
    command = [sys.executable, "-m", "dcam", "train", *flags, "--preset=smoke", "--epochs=1", "--levels=8"]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    before, after = keras.saving.load_model(pooling_model), dcam.load(tmp_path).keras_model
    first = next(layer for layer in after.get_layer("tail").layers if layer.name.startswith("first"))
    assert not np.allclose(first.kernel, before.get_layer("first").kernel)


@pytest.mark.parametrize("hidden", [False, True])
def test_a_driver_without_a_visible_gpu_gets_a_warning(tmp_path, monkeypatch, warned, hidden):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "" if hidden else "0")
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda kind: [])
    announce_device()
    assert any("sees no GPU" in line for line in warned) != hidden


def test_the_meter_never_runs_in_tf32(cli, photos, teacher, trained, tmp_path, monkeypatch):
    is_on, seen, run = (
        tf.config.experimental.tensor_float_32_execution_enabled,
        set(),
        ConcreteFunction._call_flat,
    )

    def recording(*arguments, **options):
        seen.add(is_on())
        return run(*arguments, **options)

    model = dcam.load(trained)
    monkeypatch.setattr(ConcreteFunction, "_call_flat", recording)
    model.explain([photos / "red/00.png"])
    cli("evaluate", f"--model={trained}", f"--data={photos}", "--levels=8", f"--out={tmp_path}")
    assert seen == {False} and is_on()


def test_running_out_of_gpu_memory_gets_advice(refusal, photos, teacher, tmp_path, monkeypatch):
    def exhausted(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    monkeypatch.setattr("dcam.features.live.Trunk.__init__", exhausted)
    line = refusal("evaluate", f"--model={teacher}", f"--data={photos}", f"--out={tmp_path}")
    assert "out of memory; lower --batch_size" in line


def test_a_log_gets_the_time_left_every_half_minute(monkeypatch):
    lines, now = [], [0.0]
    for clock in ("time.monotonic", "tqdm.std.time"):
        monkeypatch.setattr(clock, lambda: now[0])
    monkeypatch.setattr(progress.log, "info", lambda _, text: lines.append(text))
    progress.line("Start")
    for number in progress.counted(range(70), "Reading"):
        now[0] += 1 if number else 21  # Compiling makes the first one slow.
    assert lines[1:3] == ["Reading: 10 of 70 photos, 01:00 left", "Reading: 40 of 70 photos, 00:30 left"]


def test_make_installs_again_for_other_extras(tmp_path):
    def installs(extras):
        command = ["make", "--dry-run", "install", f"VENV={tmp_path}", f"EXTRAS={extras}"]
        return "pip install" in subprocess.check_output(command, cwd=CHECKOUT, text=True)

    (tmp_path / ".ready-dev").touch()
    assert installs("dev,gpu") and not installs("dev")


@pytest.mark.parametrize(
    ("hostlist", "names"),
    [
        ("node[9-10]", "node9 node10"),
        ("gpu[1-2]-ib", "gpu1-ib gpu2-ib"),
        ("z,r[1-2]n[08-09,12],a", "z r1n08 r1n09 r1n12 r2n08 r2n09 r2n12 a"),
    ],
)
def test_slurms_hosts_keep_their_order(hostlist, names):
    assert slurm.host_names(hostlist) == names.split()


def test_slurms_ports_differ_between_tasks_and_jobs():
    job = {"SLURM_STEP_NODELIST": "n[9-11]", "SLURM_STEP_TASKS_PER_NODE": "1(x2),2", "SLURM_PROCID": "1"}
    assert slurm.workers(job | {"DCAM_PORT": "70"}) == (["n9:70", "n10:70", "n11:70", "n11:71"], 1)
    first, second = (set(slurm.workers(job | {"SLURM_JOB_ID": number})[0]) for number in ("5000", "5001"))
    assert not first & second


@pytest.mark.slow
@pytest.mark.exhaustive
def test_sigterm_stops_a_worker_that_waits_for_the_others(photos, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        addresses = [each.getsockname() for each in (a, b)]
    cluster = {"worker": [f"{host}:{port}" for host, port in addresses]}
    config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": 0}})
    command = [sys.executable, "-m", "dcam", "train", f"--data={photos}", f"--out={tmp_path}"]
    worker = subprocess.Popen([*command, "--strategy=multi_worker"], env=os.environ | {"TF_CONFIG": config})
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(addresses[0]) == 0:
                    break
            time.sleep(0.1)
        time.sleep(1)
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(20) == 143
    finally:
        worker.kill()
