import contextlib
import functools
import gc
import http.server
import io
import json
import os
import shutil
import threading
import types
import warnings
from pathlib import Path
from unittest import mock

# These must be set before TensorFlow loads. The tests run in one process a core, and never on a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
for variable in ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import filelock
import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from playwright.sync_api import sync_playwright
from tensorflow.python.util import tf_stack

from dcam.commands import dispatcher
from dcam.io.progress import log
from dcam.report import html, page
from tests import support

support.register_tiny_backbone()

# The tests' models are tiny, so most of their time goes into building graphs. These make that quicker.
gc.freeze()
gc.set_threshold(200_000, 20, 50)
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
tf.debugging.disable_traceback_filtering()
tf_stack.extract_stack = functools.cache(tf_stack.extract_stack)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that the workers end together."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DCAM_CACHE_DIR", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder


@pytest.fixture(scope="session", autouse=True)
def drawing():
    """Drawing takes a third of a small run, so figures are blank, except within `with drawing():`."""
    real = html._save, page.for_page

    def blank(figure, stem):
        stem.parent.mkdir(exist_ok=True)
        Image.new("RGB", (2, 2)).save(stem.with_suffix(".png"))
        return "data:,"

    @contextlib.contextmanager
    def using(save, for_page):
        with mock.patch.object(html, "_save", save), mock.patch.object(page, "for_page", for_page):
            yield

    with using(blank, lambda figures: {}):
        yield lambda: using(*real)


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Makes a folder once for all workers, and returns it. Tests must leave it as it is."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def made(name, make):
        with filelock.FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                shutil.rmtree(root / name, ignore_errors=True)
                (root / name).mkdir()
                make(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return made


def _run(*words):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), warnings.catch_warnings():
        try:
            dispatcher.main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
    return types.SimpleNamespace(code=code, out=out.getvalue(), err=err.getvalue())


@pytest.fixture(scope="session")
def cli():
    """Runs a command that must succeed."""

    def succeed(*words):
        result = _run(*words)
        assert result.code == 0, result.err
        return result

    return succeed


@pytest.fixture(scope="session")
def refusal():
    """Runs a command that must fail, and returns its one line of error."""

    def fail(*words):
        result = _run(*words)
        assert result.code == 1
        assert result.err.splitlines()[-1].startswith("error: ") and result.err.count("error: ") == 1
        return result.err.splitlines()[-1]

    return fail


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Class folders of a blue, green or red square on noise."""
    root, rng = tmp_path_factory.mktemp("data") / "photos", np.random.default_rng(0)
    for channel, name in enumerate(["red", "green", "blue"]):
        (root / name).mkdir(parents=True)
        for number in range(20):
            pixels = rng.integers(60, 120, (48, 64, 3), np.uint8)
            y, x = rng.integers(0, 28), rng.integers(0, 44)
            pixels[y : y + 20, x : x + 20, channel] = 255
            Image.fromarray(pixels).save(root / name / f"{number:02}.png")
    return root


@pytest.fixture(scope="session")
def teacher(photos):
    """A file of a classifier of `photos`, trained with plain `fit`."""
    model = support.small_classifier()
    model.compile(keras.optimizers.Adam(1e-2), "sparse_categorical_crossentropy")
    data = keras.utils.image_dataset_from_directory(photos, image_size=(32, 32), batch_size=10, seed=0)
    model.fit(data.cache(), epochs=12, verbose=0, shuffle=False)
    model.save(path := photos.parent / "mine.keras")
    return path


@pytest.fixture(scope="session")
def trained(cli, once, drawing, photos, teacher):
    def train(folder):
        flags = [f"--data={photos}", f"--model={teacher}", "--levels=60,120", "--batch_size=8"]
        with drawing():
            printed = cli("train", *flags, f"--out={folder}/run").err
        assert "near chance" not in printed and "hard to tell" not in printed

    return once("trained", train) / "run"


@pytest.fixture(scope="session")
def study(cli, once, drawing):
    def run(folder):
        with drawing():
            printed = cli(*support.PAPER_STUDY, "--seeds=2", f"--out={folder}/run")
        (folder / "printed.json").write_text(json.dumps(vars(printed)))

    folder = once("study", run)
    printed = types.SimpleNamespace(**json.loads((folder / "printed.json").read_text()))
    return types.SimpleNamespace(folder=folder / "run", printed=printed)


@pytest.fixture
def server(tmp_path):
    """A web server on loopback, and the folder that it serves."""
    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever, args=(0.02,), daemon=True).start()
        yield types.SimpleNamespace(folder=folder, url=f"http://127.0.0.1:{web.server_port}")
        web.shutdown()


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("DCAM_REAL_DATA", support.CHECKOUT.parent / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real photos in {folder}")
    return folder


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def seeded():
    keras.utils.set_random_seed(1)


@pytest.fixture
def warned(monkeypatch):
    """The warnings that dcam logs during the test."""
    lines = []
    monkeypatch.setattr(log, "warning", lambda text, *values: lines.append(text % values))
    return lines
