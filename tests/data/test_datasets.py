import errno
import hashlib
import json
import os
import shutil
import tarfile

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import dcam
from dcam.data import imagenette, images, scenes, splitting, writing
from dcam.data.dataset import Dataset
from dcam.data.sources import open_data
from dcam.io.storage import new_folder


@pytest.fixture
def copy(photos, tmp_path):
    return shutil.copytree(photos, tmp_path / "photos")


def names(dataset, split):
    photos = dataset.split(split)
    return sorted(photos[position].name for position in range(len(photos)))


def test_shards_are_plain_tfrecords_and_the_split_is_stratified_and_seeded(
    cli, photos, tmp_path, monkeypatch
):
    monkeypatch.setattr(writing, "RECORDS_PER_SHARD", 20)
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        cli("prepare", "folder", f"--source={photos}", f"--out={tmp_path / name}", f"--seed={seed}")
    first, same, other = (Dataset(tmp_path / name) for name in "abc")
    assert first.fingerprint == same.fingerprint != other.fingerprint
    assert first.manifest["splits"]["test"]["class_counts"] == [4, 4, 4]
    assert len({*names(first, "train"), *names(first, "test")}) == 60

    files = [str(first.folder / f"train-0000{number}-of-00003.tfrecord") for number in range(3)]
    spec = {"image/encoded": tf.string, "image/filename": tf.string, "image/class/label": tf.int64}
    ours = first.split("train")
    for position, record in zip(range(48), tf.data.TFRecordDataset(files), strict=True):
        example = tf.io.parse_single_example(
            record, {k: tf.io.FixedLenFeature((), t) for k, t in spec.items()}
        )
        name = example["image/filename"].numpy().decode()
        assert example["image/encoded"] == (photos / name).read_bytes() == ours[position].image
        assert first.classes[example["image/class/label"]] == name.split("/")[0]


def test_stray_and_broken_files_change_nothing_but_are_named(cli, refusal, photos, copy, tmp_path):
    for stray in (
        ".DS_Store",
        "red/.DS_Store",
        "red/._00.png",
        "red/Thumbs.db",
        "notes.txt",
        "__MACOSX/a.png",
    ):
        (copy / stray).parent.mkdir(exist_ok=True)
        (copy / stray).write_bytes(b"\0\5\26")
    (copy / "red" / "0 empty.jpg").touch()
    (copy / "blue" / "0 cut.png").write_bytes((photos / "red" / "00.png").read_bytes()[:500])
    result = cli("prepare", "folder", f"--source={copy}", f"--out={tmp_path}/out")
    assert (
        "0 empty.jpg: empty file" in result.err and "0 cut.png" in result.err and "2 unreadable" in result.err
    )
    assert Dataset(tmp_path / "out").fingerprint == open_data(photos).fingerprint
    assert "0 cut.png" in refusal("prepare", "folder", f"--source={copy}", f"--out={tmp_path}/no", "--strict")
    with pytest.raises(dcam.DcamError, match="2 unreadable"):
        open_data(tmp_path / "out", strict=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "photos"]


def test_odd_names_count_and_a_changed_folder_is_read_again(copy):
    before = open_data(copy)
    for name in ("crème brûlée.PNG", "no suffix", os.fsdecode(b"latin \xe9.jpg")):
        shutil.copy(copy / "red" / "00.png", copy / "red" / name)
    (copy / "green").rename(copy / "train")  # A class, since it holds photos.
    after = open_data(copy)
    assert (sum(before.counts.values()), sum(after.counts.values())) == (60, 63)
    assert after.classes == ["blue", "red", "train"]
    assert "red/crème brûlée.PNG" in names(after, "train") + names(after, "test")


@pytest.mark.parametrize(
    ("folders", "expected"),
    [(["Train", "VAL"], ["train", "test"]), (["train", "valid", "test"], ["train", "validation", "test"])],
)
def test_given_splits_are_kept(photos, tmp_path, folders, expected):
    for folder in folders:
        shutil.copytree(photos, tmp_path / folder)
    dataset = open_data(tmp_path)
    assert dataset.counts == dict.fromkeys(expected, 60)
    assert dataset.remarks[-1].startswith("60 of the 60 test photos are identical")


def differing_splits(root):
    for split, kept in (("train", ["red", "blue"]), ("val", ["red"])):
        for name in kept:
            shutil.copytree(root / name, root / split / name)
    for name in ("red", "green", "blue"):
        shutil.rmtree(root / name)


def lone_photo(root):
    (root / "rare").mkdir()
    Image.new("RGB", (8, 8)).save(root / "rare/0.png")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: [shutil.rmtree(root / name) for name in ("red", "blue")], "only the class 'green'"),
        (lambda root: (root / "mauve").mkdir(), "mauve: this class is empty"),
        (differing_splits, "val lacks blue"),
        (lone_photo, "test split has no readable photo of class 'rare'"),
        (lambda root: Image.new("1", (9000, 9000)).save(root / "red" / "huge.png"), "huge.png: larger than"),
        (shutil.rmtree, "no such file or folder"),
    ],
)
def test_a_bad_folder_gets_one_line(refusal, copy, tmp_path, spoil, message):
    spoil(copy)
    assert message in refusal("prepare", "folder", f"--source={copy}", f"--out={tmp_path}/out")
    assert not list(tmp_path.glob("*out"))


def test_a_full_disk_leaves_nothing(refusal, photos, tmp_path, monkeypatch):
    def full(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    line = refusal("prepare", "folder", f"--source={photos}", f"--out={tmp_path}/out")
    assert str(tmp_path) in line and "No space left" in line and not list(tmp_path.iterdir())


def test_a_folder_that_is_used_or_being_written_is_refused(refusal, photos, tmp_path):
    command = ["prepare", "folder", f"--source={photos}", f"--out={tmp_path}/out"]
    with new_folder(tmp_path / "out") as draft:
        (draft / "first").touch()
        assert "busy" in refusal(*command)
    assert "already exists" in refusal(*command)
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "first"]


def test_a_damaged_or_newer_dataset_is_refused(photos, tmp_path):
    folder = shutil.copytree(open_data(photos).folder, tmp_path / "copy")
    shard = next(folder.glob("test-*"))
    shard.write_bytes(shard.read_bytes()[:-20])
    with pytest.raises(dcam.DcamError, match=f"{shard.name}: damaged"):
        open_data(folder).split("test")
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps({**manifest, "version": 99}))
    with pytest.raises(dcam.DcamError, match="newer dcam"):
        open_data(folder)


@pytest.mark.parametrize("seed", range(10))
def test_holding_out_leaves_every_class_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 60, 6)
    groups = rng.permutation(np.repeat(np.arange(6), sizes))
    held = np.bincount(groups[splitting.hold_out(groups, 0.2, rng)], minlength=6)
    assert (held >= 1).all() and (held < sizes).all() and (np.abs(held - 0.2 * sizes) < 1).all()


def test_imagenette_is_fetched_checked_and_unpacked(cli, refusal, server, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("DCAM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(imagenette, "URL", f"{server.url}/nette.tgz")
    command = ["prepare", "imagenette", f"--out={tmp_path}/out"]
    assert f"save it as {tmp_path}/cache/downloads/nette.tgz" in refusal(*command)
    with tarfile.open(file := server.folder / "nette.tgz", "w:gz") as archive:
        for split in ("train", "val"):
            archive.add(photos / "red", f"imagenette2-320/{split}/n01440764")
            archive.add(photos / "blue", f"imagenette2-320/{split}/n03888257")
    assert "wrong checksum" in refusal(*command)
    monkeypatch.setattr(imagenette, "CHECKSUM", "sha256:" + hashlib.sha256(file.read_bytes()).hexdigest())
    cli(*command)
    assert Dataset(tmp_path / "out").counts == {"train": 40, "test": 40}
    file.write_bytes(file.read_bytes()[:9000])
    assert "not a whole tar" in refusal("prepare", "imagenette", f"--source={file}", f"--out={tmp_path}/cut")


@pytest.mark.real_data
@pytest.mark.slow
def test_real_imagenette(real_data, tmp_path):
    dataset = imagenette.prepare(tmp_path / "out", real_data / "imagenette", strict=True)
    assert dataset.counts == {"train": 3000, "test": 1000} and dataset.classes == imagenette.CLASSES


@pytest.mark.slow
def test_scenes_are_seeded_and_their_objects_lie_anywhere(tmp_path):
    first, same, other = (
        scenes.prepare(tmp_path / n, 2, 1, seed) for n, seed in (("a", 0), ("b", 0), ("c", 1))
    )
    assert first.fingerprint == same.fingerprint != other.fingerprint
    test = open_data("scenes").split("test")
    masks = np.stack([images.decode(test[position].mask)[..., 0] > 0 for position in range(len(test))])
    assert masks.mean(axis=(1, 2)).min() > 0.02
    assert masks.mean(axis=0).max() < 0.35  # No place is covered in most scenes.


def test_a_subset_of_imagenette(cli, photos, tmp_path):
    for split in ("train", "val"):
        for name, colour in zip(imagenette.CLASSES, ("red", "green"), strict=False):
            shutil.copytree(photos / colour, tmp_path / "source" / split / name)
    flags = ["--train_per_class=3", "--test_per_class=1", f"--source={tmp_path}/source"]
    cli("prepare", "imagenette", *flags, f"--out={tmp_path}/out")
    splits = open_data(tmp_path / "out").manifest["splits"]
    assert {name: part["class_counts"] for name, part in splits.items()} == {"train": [3, 3], "test": [1, 1]}
