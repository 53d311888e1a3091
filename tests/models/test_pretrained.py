import dataclasses
import hashlib
import http.server
import json
import threading
import time

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

import dcam
from dcam.data import imagenet, imagenette
from dcam.io import download
from dcam.models import pretrained
from dcam.registries import BACKBONES
from tests import support
from tests.support import exhaustive

IMAGENETTE_NUMBERS = [0, 217, 482, 491, 497, 566, 569, 571, 574, 701]


def test_imagenets_classes_are_distinct_and_in_the_heads_order():
    names = list(imagenet.NAMES.values())
    assert len({name.lower() for name in names}) == 1000 and list(imagenet.NAMES) == sorted(imagenet.NAMES)
    assert [list(imagenet.NAMES)[number] for number in IMAGENETTE_NUMBERS] == imagenette.CLASSES
    assert (names[0], names[134], names[701]) == ("tench", "crane (bird)", "parachute")


def _photos(real_data, each):
    folders = sorted((real_data / "imagenette" / "val").iterdir())
    return [path for folder in folders for path in sorted(folder.iterdir())[:each]]


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize(
    "name",
    [
        "resnet18",
        "mobilenet_v3_small",
        *exhaustive("inception_v3", "vgg16", "resnet50_v15", "efficientnet_b0", "vit_base"),
    ],
)
def test_converted_weights_name_real_photos_with_their_own_head(name, real_data, monkeypatch):
    only_timm = dataclasses.replace(BACKBONES[name], sources=BACKBONES[name].sources[-1:])
    monkeypatch.setitem(BACKBONES, name, only_timm)
    each = 5 if name in ("vgg16", "vit_base") else 10  # They take several times as long as the others.
    images = [dcam.read_image(path) for path in _photos(real_data, each)]
    result, truth = dcam.load(f"imagenet:{name}").explain(images), np.repeat(np.arange(10), each)
    assert (result.probabilities.argmax(axis=1) == np.take(IMAGENETTE_NUMBERS, truth)).mean() >= (
        0.65 if "mobile" in name else 0.7
    )
    assert (result.probabilities[:, IMAGENETTE_NUMBERS].argmax(axis=1) == truth).mean() >= 0.95
    assert result.cams.any(axis=(1, 2)).all()


@pytest.mark.slow
@pytest.mark.real_data
def test_commands_take_an_imagenet_model(cli, refusal, real_data, tmp_path):
    model, data = "--model=imagenet:resnet18", f"--data={real_data}/imagenette"
    result = cli("explain", model, f"--out={tmp_path}/maps", _photos(real_data, 1)[0])
    assert "timm/resnet18.a1_in1k" in result.err
    assert support.read_csv(tmp_path / "maps/explanations.csv")[0]["label"] == "tench"
    cli("evaluate", model, data, f"--out={tmp_path}/scores", "--test_photos=20", "--levels=8")
    assert support.value(tmp_path / "scores", "regular", 0, "accuracy") >= 0.6  # Of 1,000 classes.
    assert "brings its own" in refusal("train", model, data, f"--out={tmp_path}/run", "--scaling=tf")
    assert "choose from imagenet:inception_v3" in refusal(
        "export", "--model=imagenet:vit", f"--out={tmp_path}"
    )


def _tiny_from_timm(model, tensor):
    model.set_weights([tensor(str(number)) for number in range(len(model.weights))])


@pytest.fixture
def two_sources(server, tmp_path, monkeypatch):
    """The tiny backbone with weights from timm, and from Keras once the returned function is called."""
    body = BACKBONES["tiny"].build(40, False)
    body.save_weights(keras_file := tmp_path / "keras.weights.h5")
    arrays = {str(number): array + 0.1 for number, array in enumerate(body.get_weights())}
    safetensors.numpy.save_file(arrays, tmp_path / "model.safetensors")

    class Modern(pretrained.KerasSource):
        def load(self, model, file):
            model.load_weights(keras_file)  # Keras no longer writes the format of its published files.

    md5 = hashlib.md5(b"weights").hexdigest()
    sources = (
        Modern(**support.TINY_SOURCE | {"origin": "tiny"}, md5=md5, md5_with_head=""),
        pretrained.TimmSource(
            origin="timm/tiny", scaling="torch", size=48, licence="MIT", convert=_tiny_from_timm
        ),
    )
    changed = dataclasses.replace(BACKBONES["tiny"], sources=sources, quick={"epochs": 1})
    monkeypatch.setitem(BACKBONES, "tiny", changed)
    monkeypatch.setattr(pretrained, "KERAS_WEIGHTS_URL", server.url)
    monkeypatch.setattr(pretrained, "download_from_hub", lambda _, revision, file: tmp_path / file)
    monkeypatch.setattr(download, "RETRIES", 0)
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))
    return lambda: (server.folder / "tiny_weights_tf_dim_ordering_tf_kernels_notop.h5").write_text("weights")


def test_each_way_to_name_weights(two_sources, server, tmp_path):
    def chosen(weights):
        start = BACKBONES["tiny"].starting_weights(weights)
        return start.source.name, start.is_published

    assert chosen("imagenet") == chosen("timm") == ("timm", True)
    assert chosen(str(tmp_path / "model.safetensors")) == ("timm", False)
    with pytest.raises(dcam.DcamError, match="cannot reach"):
        chosen("keras")
    two_sources()
    assert chosen("imagenet") == chosen("Keras") == ("keras", True) and chosen("timm") == ("timm", True)
    next(server.folder.iterdir()).unlink()
    assert chosen("imagenet") == ("keras", True)  # From the cache.


@pytest.mark.slow
def test_a_run_names_its_source_and_keeps_it(cli, two_sources, photos, tmp_path):
    out = tmp_path / "run"
    command = ["study1", f"--data={photos}", "--backbone=tiny", "--variants=debiased_sb_mt", "--levels=32"]
    command += ["--preset=quick", f"--out={out}"]
    assert "weights: timm/tiny, MIT" in cli(*command).err
    record = json.loads((out / "run.json").read_text())
    assert (record["weights_source"]["origin"], record["weights_source"]["scaling"]) == ("timm/tiny", "torch")
    assert (record["settings"]["image_size"], record["settings"]["paper"]["epochs"]) == ([48, 48], 1)
    assert "weights: timm/tiny, MIT" in (out / "report.html").read_text()
    two_sources()
    assert "weights: timm/tiny, MIT" in cli(*command).err


@pytest.fixture
def bad_line(monkeypatch):
    """Starts a server that cuts its first transfers short, and answers as Hugging Face does."""
    servers, content = [], b"0123456789" * 100
    monkeypatch.setattr(time, "sleep", lambda seconds: None)

    def start(breaks):
        left = iter(range(breaks))

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_HEAD(self):
                self.send_response(200)
                for name, value in {"Content-Length": 1000, "ETag": '"1"', "X-Repo-Commit": "a" * 40}.items():
                    self.send_header(name, str(value))
                self.end_headers()

            def do_GET(self):
                self.do_HEAD()
                self.wfile.write(content if next(left, None) is None else content[:10])

        servers.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=(0.02,), daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}", content

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_a_broken_transfer_is_tried_again(bad_line, tmp_path, monkeypatch):
    url, content = bad_line(2)
    file = download.download(url, f"md5:{hashlib.md5(content).hexdigest()}", tmp_path / "file")
    assert file.read_bytes() == content
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", support.hub_at(bad_line(2)[0], tmp_path))
    assert download.download_from_hub("timm/any", "a" * 40, "model.safetensors").read_bytes() == content
    # Behind a proxy that refuses, any request would raise.
    monkeypatch.setattr("socket.socket.connect", None)
    assert download.download_from_hub("timm/any", "a" * 40, "model.safetensors").read_bytes() == content


def test_a_line_that_keeps_breaking_gives_one_line(bad_line, refusal, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", support.hub_at(bad_line(100)[0], tmp_path))
    message = refusal("train", f"--data={photos}", "--backbone=resnet18", f"--out={tmp_path}/run")
    assert "huggingface.co/timm/resnet18.a1_in1k (RemoteProtocolError); try again" in message
