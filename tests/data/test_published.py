import json
import os
import shutil

import numpy as np
import pytest

import dcam
from dcam.data import coco, images, ntcir12, transattr
from dcam.data.sources import open_data, open_listed
from dcam.runs.model_choice import ModelChoice
from dcam.runs.splits import choose_splits
from dcam.settings import TeacherSettings


def place(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(
            images.encode(np.random.default_rng([*name.encode()]).integers(0, 256, (6, 8, 3), np.uint8))
        )


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def lifelog(tmp_path):
    names = [f"u1/day{day}/{frame}.jpg" for day in range(5) for frame in range(4)]
    place(root := tmp_path / "ntcir", names)
    write(root / "categories.txt", "Walking\nTV/film\n")
    write(root / "annotations.txt", "".join(f"{name} {i % 2}\n" for i, name in enumerate(names)))
    return root


@pytest.fixture
def webcams(tmp_path):
    rows = {
        f"cam{c}/{n}.jpg": scores
        for c in range(6)
        for n, scores in enumerate(("90900", "90090", "90000", "09000"))
    }
    del rows["cam5/3.jpg"]
    place((root := tmp_path / "transattr") / "imageAlignedLD", rows)
    write(root / "annotations/attributes.txt", "daylight\nnight\nsnow\nfog\nlush\n")
    lines = ("\t".join([name, *(f"0.{digit},5" for digit in scores)]) + "\n" for name, scores in rows.items())
    write(root / "annotations/annotations.tsv", "".join(lines))
    return root


@pytest.fixture
def captions(tmp_path):
    for part in ("train2014", "val2014"):
        place(tmp_path / "coco" / part, ["0.jpg", "1.jpg"])
        content = {
            "annotations": [{"image_id": str(n % 2), "caption": f"A café,\nnumber {n}. "} for n in range(3)],
            "images": [{"id": n, "file_name": f"{n}.jpg"} for n in range(2)],
        }
        write(
            tmp_path / f"coco/annotations/captions_{part}.json",
            json.dumps(content, indent=1, ensure_ascii=False),
        )
    return tmp_path / "coco"


def test_untidy_annotations_read_as_clean_ones(lifelog, webcams, captions):
    def read():
        listings = (
            ntcir12.list_photos(lifelog),
            transattr.list_photos(webcams, ["snow", "fog"]),
            coco.list_photos(captions),
        )
        return [(listing.classes, listing.entries) for listing in listings]

    clean = read()
    for file in (file for file in lifelog.parent.rglob("*.*") if file.suffix != ".jpg"):
        file.write_bytes(b"\xef\xbb\xbf\r\n" + file.read_bytes().replace(b"\n", b" \r\n\r\n"))
    assert read() == clean


def test_a_split_by_day_keeps_days_whole_and_the_classes_in_order(cli, lifelog, tmp_path):
    (lifelog / "u1/day0/0.jpg").unlink()
    result = cli("prepare", "ntcir12", f"--source={lifelog}", f"--out={tmp_path}/out")
    dataset = open_data(tmp_path / "out")
    train, test = (
        {photos[i].name[:7] for i in range(len(photos))} for photos in map(dataset.split, ("train", "test"))
    )
    assert (len(train), len(test), train & test, dataset.classes) == (4, 1, set(), ["Walking", "TV/film"])
    assert "day0/0.jpg" in result.err and "by day" in dataset.manifest["note"]
    assert open_data(lifelog).fingerprint == dataset.fingerprint
    flags = [f"--data={lifelog}", "--backbone=tiny", "--weights=none", "--dry_run"]
    assert "ntcir12-by-day:" in cli("study2", *flags).err
    assert "ntcir12:" in cli("study2", *flags, "--preset=paper").err


def test_frames_are_validated_by_day(lifelog):
    dataset = open_listed(ntcir12.list_photos(lifelog, "day"), True)
    model = ModelChoice(backbone="tiny", weights="none").spec(dataset, TeacherSettings())
    new = choose_splits(dataset, model, TeacherSettings())
    assert set(new["test"].groups) == {new["test"][0].name[:7]}
    assert not set(new["validation"].groups) & set(new["train"].groups)


def test_food_101_keeps_its_own_split_as_a_folder_and_as_an_archive(tmp_path):
    root, parts = tmp_path / "food-101", {"train": ["1", "2"], "test": ["3"]}
    write(root / "meta/classes.txt", "apple_pie\nwaffles\n")
    for split, numbers in parts.items():
        names = [f"{label}/{number}" for label in ("apple_pie", "waffles") for number in numbers]
        write(root / f"meta/{split}.txt", "\r\n".join(names))
        place(root / "images", [f"{name}.jpg" for name in names])
    for source in (root, shutil.make_archive(tmp_path / "food", "gztar", tmp_path, "food-101")):
        dataset = open_data(source)
        assert (dataset.classes, dataset.counts) == (["apple_pie", "waffles"], {"train": 4, "test": 2})
        assert dataset.split("test")[1].name == "waffles/3.jpg"
    write(root / "meta/test.txt", "pizza/3")
    with pytest.raises(dcam.DcamError, match=r"test\.txt, line 1: expected CLASS/NUMBER"):
        open_data(root)


def test_day_frames_get_their_own_cameras_night(cli, webcams, tmp_path):
    result = cli("prepare", "transattr", f"--source={webcams}", "--labels=snow,fog", f"--out={tmp_path}/out")
    assert "without a night frame" in result.err and "cam5" in result.err and "12 train, 3 test" in result.out
    entries = transattr.list_photos(webcams, ["snow", "fog"]).entries
    assert [entry.labels for entry in entries[:3]] == [("snow",), ("fog",), ()]
    assert all(entry.degraded == entry.files[0].with_name("3.jpg") for entry in entries)


def test_captions_stay_with_their_photos(captions):
    dataset = open_data(captions)
    assert (dataset.task, dataset.counts) == ("caption", {"train": 2, "test": 2})
    assert dataset.split("test")[0].captions == ("A café, number 0.", "A café, number 2.")


@pytest.mark.parametrize(
    ("builder", "file", "old", "new", "message"),
    [
        ("ntcir12", "annotations.txt", "1.jpg 1", "1.jpg 2", "line 2: label 2 is out of range"),
        ("ntcir12", "annotations.txt", "1.jpg 1", "1.jpg", "line 2: expected a photo's path"),
        ("ntcir12", "annotations.txt", "u1/day0/0", "../0", "not a path inside"),
        ("ntcir12", "annotations.txt", "day0/1.jpg", "day0/0.jpg", "on an earlier line"),
        ("ntcir12", "categories.txt", "Walking\nTV/film", "", "categories.txt: is empty"),
        ("ntcir12", "categories.txt", "film", "film\nPlane", "no readable photo of class 'Plane'"),
        (
            "coco",
            "annotations/captions_val2014.json",
            '"image_id": "1"',
            '"image_id": 7',
            "image 7, which is missing",
        ),
        ("coco", "annotations/captions_val2014.json", '"caption"', '"bbox"', "lacks its image_id or caption"),
        ("coco", "annotations/captions_val2014.json", "]", "", "not valid JSON"),
        (
            "transattr",
            "annotations/annotations.tsv",
            "0.0,5\t0.9,5\t0.0,5\t0.0,5\t0.0,5",
            "0.0,5\t" * 5,
            "no camera has",
        ),
        ("transattr", "annotations/annotations.tsv", "0.9,5", "9,5", "line 1: daylight is '9,5'"),
        ("transattr", "annotations/attributes.txt", "lush\n", "", "has 5 scores"),
        ("transattr", "annotations/attributes.txt", "fog", "mist", "unknown attribute 'fog'"),
    ],
)
def test_mistakes_are_named(refusal, lifelog, webcams, captions, tmp_path, builder, file, old, new, message):
    root = {"ntcir12": lifelog, "coco": captions, "transattr": webcams}[builder]
    (root / file).write_text((root / file).read_text().replace(old, new))
    flags = ["--labels=snow,fog"] * (builder == "transattr")
    assert message in refusal("prepare", builder, f"--source={root}", f"--out={tmp_path}/out", *flags)
    assert not list(tmp_path.glob("*out"))


def test_cifars_binary_archive_is_read_and_its_pickles_are_not(tmp_path):
    (folder := tmp_path / "in" / "cifar-10-batches-bin").mkdir(parents=True)
    (folder / "batches.meta.txt").write_text("plane\ncar\n\n")
    for name in ("data_batch_1", "test_batch"):
        (folder / f"{name}.bin").write_bytes(b"".join(bytes([n, *[9] * 1024, *[n] * 2048]) for n in (1, 0)))
    photo = open_data(shutil.make_archive(tmp_path / "cifar", "gztar", folder.parent)).split("test")[0]
    assert photo.labels == (1,) and (images.decode(photo.image) == (9, 1, 1)).all()
    (folder / "batches.meta").touch()
    with pytest.raises(dcam.DcamError, match="pickled"):
        open_data(shutil.make_archive(tmp_path / "python", "gztar", folder.parent))


@pytest.mark.real_data
def test_the_real_annotations(cli, real_data, tmp_path):
    listing = ntcir12.list_photos(real_data / "ntcir", "day")
    tested = [entry for entry in listing.entries if entry.split == "test"]
    assert (len(listing.entries), len(listing.classes), len({entry.labels for entry in tested})) == (
        44_902,
        21,
        21,
    )
    assert 0.17 < len(tested) / 44_902 < 0.23
    entries = transattr.list_photos(real_data / "transattr").entries
    train, test = (
        {os.path.dirname(e.name) for e in entries if e.split == side} for side in ("train", "test")
    )
    assert (
        (len(entries), sum(not entry.labels for entry in entries)) == (4659, 1347)
        and test
        and not train & test
    )
    result = cli("prepare", "coco", f"--source={real_data}/coco", f"--out={tmp_path}/coco")
    assert "2,441 captions; 130 train, 358 test" in result.out
