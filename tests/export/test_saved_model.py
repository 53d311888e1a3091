import base64
import io
import struct

import cv2
import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import empty_pb2, unknown_fields
from PIL import Image, PngImagePlugin
from tensorflow.core.framework import tensor_pb2
from tensorflow.core.protobuf import saved_model_pb2

import dcam
from tests.support import request, serve


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def fields(message):
    found = {}
    for field in unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message)):
        found.setdefault(field.field_number, []).append(field.data)
    return found


def warmup_requests(version):
    for record in tf.data.TFRecordDataset(str(version / "assets.extra" / "tf_serving_warmup_requests")):
        predict = fields(fields(fields(record.numpy())[6][0])[1][0])
        tensors = {
            entry[1][0].decode(): tensor_pb2.TensorProto.FromString(entry[2][0])
            for entry in map(fields, predict[2])
        }
        inputs = {name: tf.make_ndarray(tensor).tolist() for name, tensor in tensors.items()}
        for name, spell in (("image_bytes", base64.b64encode), ("class_name", bytes)):
            if name in inputs:
                inputs[name] = [spell(item).decode() for item in inputs[name]]
        yield {"signature": fields(predict[1][0])[3][0].decode(), "inputs": inputs}


@pytest.fixture(scope="module")
def version(cli, trained, tmp_path_factory):
    base = tmp_path_factory.mktemp("served")
    (base / "9").mkdir()
    cli("export", f"--model={trained}", f"--out={base}")
    assert sorted(path.name for path in base.iterdir() if path.is_dir()) == ["10", "9"]
    return base / "10"


@pytest.fixture(scope="module")
def files(photos):
    picture = Image.open(photos / "green" / "01.png")
    deep = Image.fromarray(np.asarray(picture)[..., 1].astype(np.uint16) * 257)
    jpegs = [picture.resize((333, 201)), picture.convert("L"), picture.convert("CMYK")]
    pngs = [
        picture.resize((20, 45)),
        picture.convert("RGBA"),
        picture.quantize(),
        deep,
        Image.new("RGB", (1, 1)),
    ]
    pixels, half = np.asarray(picture), np.uint8(np.arange(64) > 30) * np.full((48, 1), 200, np.uint8)
    pngs += [Image.fromarray(np.dstack([each, half])) for each in (pixels, 0 * half, 0 * half + 255)]
    for keyed in (picture.copy(), picture.convert("L"), picture.quantize(4)):
        keyed.paste(keyed.getpixel((0, 0)), (0, 0, 30, 48))
        keyed.info["transparency"] = keyed.getpixel((0, 0))
        pngs.append(keyed)
    odd = [saved(picture, "JPEG")[:-2], cv2.imencode(".png", pixels.astype(np.uint16) * 256)[1].tobytes()]
    plain = [saved(image, kind) for kind, some in (("JPEG", jpegs), ("PNG", pngs)) for image in some]
    return plain + odd + list(turned(picture))


def turned(picture):
    """Each orientation, in each place where cameras and editors record it, and some damaged records."""
    for orientation in range(10):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif.update({0x010F: "Maker", 0x0112: orientation, 0x0131: "Editor"})
        yield from (saved(picture, kind, exif=exif.tobytes()) for kind in ("JPEG", "PNG"))
    exif[0x0112] = 6
    xmp = b'<x:xmpmeta><rdf:Description tiff:Orientation="8"/></x:xmpmeta>'
    yield saved(picture, "JPEG", xmp=xmp)
    yield saved(picture, "JPEG", xmp=xmp, exif=exif.tobytes(), icc_profile=bytes(70_000))
    yield saved(picture, "JPEG", exif=exif.tobytes()).replace(b"\xff\xe1", b"\xff\xff\xff\xe1", 1)
    yield saved(picture, "JPEG", exif=exif.tobytes()[:10] + b"\xff" * 4)
    yield saved(picture, "JPEG", exif=exif.tobytes()[:18])
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp.decode())
    yield saved(picture, "PNG", pnginfo=text)


@pytest.fixture(scope="module")
def answers(version, files):
    huge_png = files[3][:16] + struct.pack(">II", 30000, 30000) + files[3][24:]
    at = files[0].index(b"\xff\xc0") + 5
    huge_jpeg = files[0][:at] + struct.pack(">HH", 30000, 30000) + files[0][at + 4 :]
    pixels = np.asarray(Image.open(io.BytesIO(files[3])))[None].tolist()
    requests = {
        "default": request(files),
        "class": request(files[:2], "explain_class", class_name=["red", ""]),
        "overlay": request(
            [files[0], files[-1], saved(Image.new("RGB", (3000, 2)), "PNG")], "explain_overlay"
        ),
        "pixels": {"signature": "explain_pixels", "inputs": {"pixels": pixels}},
        "huge png": request([huge_png]),
        "huge jpeg": request([huge_jpeg]),
        "gif": request([saved(Image.new("P", (4, 4)), "GIF")]),
        "12 bits": request([saved(Image.new("I;16", (4, 4), 4000), "PNG")]),
        "strip": request([files[3][:16] + struct.pack(">II", 4_000_000, 1) + files[3][24:]]),
        "empty file": request([b""]),
        "no images": request([]),
        "unknown class": request(files[:1], "explain_class", class_name=["mauve"]),
        "too few classes": request(files[:2], "explain_class", class_name=["red"]),
    }
    return serve(
        version, requests | {f"warm-up {each['signature']}": each for each in warmup_requests(version)}
    )


def test_each_signature_matches_explain(answers, files, trained, tmp_path):
    model, images = dcam.load(trained), []
    for number, data in enumerate(files):
        images.append(tmp_path / str(number))
        images[-1].write_bytes(data)
    default = model.explain(images)
    chosen = model.explain(images[:2], ["red", int(default.probabilities[1].argmax())])
    for name, expected in (("default", default), ("class", chosen), ("pixels", model.explain(images[3:4]))):
        served = answers[name]
        assert served["label"]["value"] == [model.classes[i] for i in expected.probabilities.argmax(axis=1)]
        for key, array in zip(
            ("probabilities", "cam", "bias_level", "trust"), vars(expected).values(), strict=True
        ):
            assert served[key]["dtype"] == "float32"
            np.testing.assert_allclose(served[key]["value"], array, atol=1e-4, equal_nan=False)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("huge png", "50 megapixels"),
        ("huge jpeg", "50 megapixels"),
        ("12 bits", "export with --value_range"),
        ("strip", "65,535 pixels a side"),
        ("gif", "JPEG or PNG"),
        ("empty file", "JPEG or PNG"),
        ("no images", "1 to 256 images"),
        ("unknown class", "not a class of this model"),
        ("too few classes", "one class_name an image"),
    ],
)
def test_bad_requests_are_refused_with_the_cause(answers, name, message):
    assert message in answers[name]["error"]


def test_only_the_photo_meter_and_the_trust_are_tied_to_the_cpu(version):
    graph = saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs[0]
    nodes = [node for function in graph.graph_def.library.function for node in function.node_def]
    products = {node.name: "CPU" in node.device for node in nodes if node.op in ("Conv2D", "MatMul")}
    assert set(products.values()) == {True, False}
    for name, is_tied in products.items():
        assert is_tied == (name.startswith(("front_", "level_")) or "trust_" in name)


def test_the_warm_up_requests_run_on_every_signature(answers):
    for signature in ("serving_default", "explain_class", "explain_overlay", "explain_pixels"):
        assert "cam" in answers[f"warm-up {signature}"]


def test_the_served_overlay_is_dcams_and_upright_and_of_bounded_size(answers, files, tmp_path):
    served = answers["overlay"]
    pictures = [Image.open(io.BytesIO(base64.b64decode(each))) for each in served["overlay_bytes"]["value"]]
    assert [(each.format, each.size) for each in pictures] == [
        ("PNG", s) for s in ((333, 201), (48, 64), (1024, 1))
    ]
    for data, cam, picture in zip((files[0], files[-1]), served["cam"]["value"], pictures, strict=False):
        (tmp_path / "photo").write_bytes(data)
        expected = dcam.overlay(dcam.read_image(tmp_path / "photo"), cam)
        assert np.abs(np.asarray(picture, int) - expected).mean() < 1.5


@pytest.mark.slow
@pytest.mark.exhaustive
def test_grouped_convolutions_are_served_without_xla(files, tmp_path, seeded, warned):
    grouped = [
        keras.layers.Conv2D(
            filters, 3, stride, "same", groups=groups, activation="tanh", bias_initializer="normal"
        )
        for filters, stride, groups in ((6, 2, 3), (8, 1, 2), (8, 2, 8))
    ]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3)]
    model = dcam.load(keras.Sequential([keras.Input((32, 32, 3)), *grouped, *head]), scaling="tf")
    test_the_graph_has_no_callbacks_and_needs_no_xla(version := model.export(tmp_path))
    expected = model.explain([np.asarray(Image.open(io.BytesIO(files[3])))]).cams
    np.testing.assert_allclose(
        serve(version, {"one": request(files[3:4])})["one"]["cam"]["value"], expected, atol=1e-4
    )
    assert not warned


@pytest.mark.slow
def test_a_layer_that_still_needs_xla_is_warned_of(tmp_path, warned):
    layers = [
        keras.layers.Conv2D(4, 3, padding="same", data_format=order) for order in ("channels_first", None)
    ]
    turns = [keras.layers.Permute((3, 1, 2)), layers[0], keras.layers.Permute((2, 3, 1)), layers[1]]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3)]
    dcam.load(keras.Sequential([keras.Input((16, 16, 3)), *turns, *head]), scaling="tf").export(tmp_path)
    assert "--xla_cpu_compilation_enabled" in warned[0]


def test_the_graph_has_no_callbacks_and_needs_no_xla(version):
    graph = (
        saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes())
        .meta_graphs[0]
        .graph_def
    )
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    assert "DecodeJpeg" in {node.op for node in nodes}
    assert not [node.op for node in nodes if "PyFunc" in node.op or "Xla" in node.op or ">" in node.op]
    assert not any("_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b for node in nodes)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_backbone_model_without_a_level_omits_it(study, files, tmp_path):
    model = dcam.load(study.folder / "models" / "seed0" / "debiased_sb_mt_32")
    served = serve(model.export(tmp_path), {"one": request(files[3:4])})["one"]
    assert set(served) == {"probabilities", "label", "cam"}
    expected = model.explain([np.asarray(Image.open(io.BytesIO(files[3])))])
    np.testing.assert_allclose(served["cam"]["value"], expected.cams, atol=1e-4)
