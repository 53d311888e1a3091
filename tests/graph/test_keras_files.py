import pickle
import zipfile

import h5py
import numpy as np
import pytest
import safetensors.numpy

import dcam
from dcam.graph.keras_files import load_keras
from tests.support import CHECKOUT, small_classifier

OLDER = CHECKOUT / "tests/graph/older_files"
IMAGES = np.random.RandomState(0).uniform(0, 255, (2, 16, 16, 3)).astype("float32")


@pytest.fixture(scope="module")
def older(tmp_path_factory):
    """What make.py wrote under each release of Keras that a file's name starts with."""
    with zipfile.ZipFile(OLDER / "files.zip") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("older"))
    return folder


@pytest.mark.parametrize(
    "name", [x for x in zipfile.ZipFile(OLDER / "files.zip").namelist() if "npy" not in x]
)
def test_a_file_gives_the_answers_of_the_keras_that_wrote_it(older, name):
    model, expected = load_keras(older / name), np.load((older / name).with_suffix(".npy"))
    np.testing.assert_allclose(model(IMAGES, training=False), expected, atol=1e-4 * np.abs(expected).max())
    assert "categorical_crossentropy" in str(model.loss)


@pytest.mark.parametrize("name", ["2.15-caffe.h5", "2.15-tf.keras", "3.16-torch.h5"])
def test_a_model_with_preprocess_input_inside_needs_no_flags_and_can_be_saved(older, name, tmp_path):
    dcam.load(older / name).save(tmp_path / "model")
    logits = np.load((older / name).with_suffix(".npy"))
    expected = np.exp(logits - logits.max(axis=1, keepdims=True))
    found = dcam.load(tmp_path / "model").explain(IMAGES).probabilities
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-3)


def test_the_kind_of_a_file_is_told_from_its_content(tmp_path):
    model, file = small_classifier(), tmp_path / "m.keras"

    def weights_start():
        model.save(file)
        return file.read_bytes().index(b"\x89HDF\r\n")

    model.name += "x" * (8192 - weights_start())
    assert weights_start() == 8192 and h5py.is_hdf5(file)
    model.save(tmp_path / "old.h5")
    for each in (file.rename(tmp_path / "zip.h5"), (tmp_path / "old.h5").rename(file)):
        np.testing.assert_array_equal(load_keras(each).get_weights()[0], model.get_weights()[0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1000\n", "Git LFS pointer"),
        (b"\x1c\0\0\0TFL3\x14\0", "LiteRT"),
        (b"\x08\x08\x12\x07tf2onnx", "ONNX"),
        (safetensors.numpy.save({"w": np.ones(2)}), "weights but no layers"),
        (pickle.dumps({}), "pickle"),
        (b"", "empty"),
        (b"some text", "neither a .keras nor an .h5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, content, cause):
    (file := tmp_path / "m.h5").write_bytes(content)
    with pytest.raises(dcam.DcamError, match=cause):
        load_keras(file)


def test_weights_alone_and_an_archive_are_named_too(tmp_path):
    small_classifier().save_weights(weights := tmp_path / "m.weights.h5")
    for file, cause in ((weights, "weights but no layers"), (OLDER / "files.zip", "unpack it")):
        with pytest.raises(dcam.DcamError, match=cause):
            load_keras(file)


def test_weights_that_lie_in_another_file_are_not_read(tmp_path):
    small_classifier().save(file := tmp_path / "m.h5")
    with h5py.File(file, "r+") as stored:
        del stored["model_weights/first"]
        stored["model_weights/first"] = h5py.ExternalLink("other.h5", "/")
    with pytest.raises(dcam.DcamError, match="ExternalLink"):
        load_keras(file)
