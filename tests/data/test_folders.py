"""Folders, archives and annotation files as people download them."""

import json
import shutil

import pytest
import tensorflow as tf

import dcam
from dcam.data import vocabulary
from dcam.data.folders import find_photos, list_class_folders
from dcam.data.sources import list_photos, open_data
from dcam.export.wording import Captions
from tests.support import CHECKOUT


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def found(folder):
    return [path.relative_to(folder).as_posix() for path in find_photos(folder)]


def test_links_are_followed_once_and_a_broken_one_is_reported(tmp_path):
    make(tmp_path, "p/own/a.png", "p/.store/c.png", "far/b.png", "neighbour.png")
    links = {"far": "../far", "far2": "../far", "again": "own", "up": "..", "shown": ".store", "gone": "none"}
    for name, target in (links | {"self": "self"}).items():
        (tmp_path / "p" / name).symlink_to(target)
    assert found(tmp_path / "p") == ["far/b.png", "gone", "own/a.png", "self", "shown/c.png"]


def test_frames_are_in_their_natural_order(tmp_path):
    names = ["day2/f1.png", "day10/f1.png", "f1.png", "f2.png", "f10.png"]
    make(tmp_path, *names)
    assert found(tmp_path) == names


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("TrainData", "Validation images"),
        ("trainset", "val2017"),
    ],
)
def test_splits_under_other_names(tmp_path, train, test):
    make(tmp_path, *(f"{split}/{name}/a.png" for split in (train, test) for name in ("cats", "dogs")))
    listing = list_class_folders(tmp_path)
    assert listing.classes == ["cats", "dogs"]
    assert {entry.split for entry in listing.entries if entry.name.startswith(test)} == {"test"}


@pytest.mark.parametrize(
    ("names", "is_doubtful"),
    [
        (["a/cats/1.png", "a/dogs/1.png", "b/cats/1.png", "b/dogs/1.png"], True),
        (["train/1.png", "test/1.png"], True),
        (["train_station/day/1.png", "park/1.png"], False),
    ],
)
def test_classes_that_may_be_splits_get_a_warning(tmp_path, names, is_doubtful, warned):
    make(tmp_path, *names)
    assert list_class_folders(tmp_path).classes == sorted({name.partition("/")[0] for name in names})
    assert any("may be splits" in line for line in warned) == is_doubtful


@pytest.mark.parametrize("unlabelled", ["test/1.png", "test/unknown/1.png", "test/test/1.png", "pred/1.png"])
def test_unlabelled_photos_beside_the_splits_are_left_out(tmp_path, warned, unlabelled):
    make(
        tmp_path, unlabelled, *(f"{split}/{name}/a.png" for split in ("train", "validation") for name in "ab")
    )
    assert [entry.split for entry in list_class_folders(tmp_path).entries] == ["train"] * 2 + ["test"] * 2
    assert f"{unlabelled[:4]}: left out" in warned[0]


def test_a_partner_with_another_suffix_is_taken_only_if_no_other_photo_could_be_meant(tmp_path):
    make(tmp_path, "clean/a.jpg", "clean/a.png", "clean/b.png", "clean/c.png")
    make(tmp_path, "dark/a.jpg", "dark/b.jpg", "dark/c.jpg", "dark/c.bmp")
    entries = list_photos(tmp_path / "clean", tmp_path / "dark").entries
    assert {e.name: e.degraded.name for e in entries if e.degraded.exists()} == {
        "a.jpg": "a.jpg",
        "b.png": "b.jpg",
    }


def test_a_zip_gives_what_its_folder_gives(refusal, photos, tmp_path):
    archive = shutil.make_archive(tmp_path / "photos", "zip", photos.parent, photos.name)
    assert open_data(archive).fingerprint == open_data(photos).fingerprint
    assert "unpack it" in refusal("prepare", "folder", f"--source={archive}", f"--out={tmp_path}/out")
    shutil.copy(photos / "red/00.png", tmp_path / "one.png")
    for name, cause in {"a.zip": "not a whole zip", "a.xlsx": "spreadsheet", "one.png": "one photo"}.items():
        (tmp_path / name).touch()
        with pytest.raises(dcam.DcamError, match=cause):
            open_data(tmp_path / name)


def test_two_coco_images_with_one_id_are_refused(tmp_path):
    (tmp_path / "annotations").mkdir()
    content = {"images": [{"id": 7, "file_name": name} for name in "ab"], "annotations": []}
    (tmp_path / "annotations/captions_train2017.json").write_text(json.dumps(content))
    with pytest.raises(dcam.DcamError, match=r"two images have the id 7 \(a and b\)"):
        list_photos(tmp_path)


def test_karpathys_split(tmp_path):
    splits = {"train": "train", "restval": "train", "val": "validation", "test": "test"}
    images = [
        {"filepath": "val2014", "filename": f"{name}.png", "split": name, "sentences": [{"raw": "A  wall."}]}
        for name in splits
    ]
    (path := tmp_path / "dataset_coco.json").write_text(json.dumps({"images": images}))
    assert {entry.name: (entry.split, entry.captions) for entry in list_photos(path).entries} == {
        f"val2014/{name}.png": (split, "A wall.\n") for name, split in splits.items()
    }
    path.write_text(json.dumps({"images": [{"id": 1, "file_name": "a.png"}]}))
    with pytest.raises(dcam.DcamError, match="name the folder that holds annotations"):
        list_photos(path)


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("काली बिल्ली सोती है।", ["काली", "बिल्ली", "सोती", "है"]),
        ("ஒரு பூனை, قِطَّة", ["ஒரு", "பூனை", "قِطَّة"]),
        ("A dog's \u2764\ufe0f ball_2", ["a", "dog's", "ball", "2"]),
    ],
)
def test_words_keep_their_vowel_signs_here_and_in_the_served_graph(caption, words):
    assert vocabulary.words_of(caption) == words
    inputs = [tf.keras.Input((1,)), tf.keras.Input((5,))]
    served = Captions(tf.keras.Model(inputs, inputs), ["<end>", "<unknown>", *words])
    assert served.query(tf.constant([caption])).numpy()[0, : len(words)].tolist() == [
        *range(2, 2 + len(words))
    ]


@pytest.mark.parametrize(
    ("record", "change", "cause"),
    [
        ("dataset-1/manifest.json", {"classes": ["blue", "green"]}, "names 2 classes"),
        ("dataset-1/manifest.json", {"classes": "abc"}, "Expected `array`.*classes"),
        ("dataset-1/manifest.json", {"splits": []}, "Expected `object`.*splits"),
        ("dataset-1/manifest.json", {"splits": {}}, "lacks the train or the test"),
        ("dataset-1/manifest.json", {"task": "sorting"}, "Invalid enum value.*task"),
        ("bundle-1/manifest.json", {"bundle": {}}, "missing required field `bias`.*bundle"),
        ("dataset-1/manifest.json", None, "not valid JSON"),
        ("run-1/model/model.json", None, "not valid JSON"),
        ("run-1/model/model.json", {"files": []}, "Expected `object`.*files"),
        ("run-1/model/model.json", {"classes": list("abcd")}, "names 4 classes, but the model scores 3"),
        ("run-1/model/model.json", {"task": "caption"}, "its task is caption"),
        ("run-1/model/model.json", {"mean_cam": [[1]]}, "mean_cam is not 8 by 8"),
        ("run-1/model/model.json", {"provenance": {}}, "missing required field `weights`.*provenance"),
    ],
)
def test_a_damaged_record_is_named(tmp_path, record, change, cause):
    stored = CHECKOUT / "tests/stored" / record
    path = shutil.copytree(stored.parent, tmp_path / "copy") / stored.name
    path.write_text(json.dumps(json.loads(path.read_text()) | change) if change else "[" * 100_000)
    with pytest.raises(dcam.DcamError, match=f"{path}: .*{cause}"):
        (dcam.load if "model" in record else open_data)(path.parent)
