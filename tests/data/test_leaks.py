"""No photo is tested on if it, a copy of it or another of its group was trained on."""

import shutil

import numpy as np
import pytest
from PIL import Image

from dcam.data import splitting
from dcam.data.images import decode
from dcam.data.sources import open_data
from tests.support import CHECKOUT, read_csv


def sides(dataset):
    return [*splitting.split_off(dataset.split("train"), 0.2), dataset.split("test")]


def are_disjoint(sets):
    return all(sets) and sum(map(len, sets)) == len(set().union(*sets))


def test_a_group_of_labelled_photos_stays_on_one_side_whatever_its_case(photos, tmp_path):
    clips = {path: f"clip {path.parent.name} {int(path.stem) // 2}" for path in sorted(photos.glob("*/*"))}
    rows = (
        f"{path},{path.parent.name},{clip.title() if int(path.stem) % 2 else clip}"
        for path, clip in clips.items()
    )
    (tmp_path / "t.csv").write_text("\n".join(["file,label,group", *rows]))
    found = [
        {clips[tmp_path / side[n].name] for n in range(len(side))}
        for side in sides(open_data(tmp_path / "t.csv"))
    ]
    assert are_disjoint(found) and len(found[2]) == 6


def test_copies_stay_on_one_side_in_any_format(photos, tmp_path):
    for path in list(shutil.copytree(photos, tmp_path / "p").glob("*/*")):
        shutil.copy(path, path.with_stem(f"{path.stem} - Copy"))
        Image.open(path).save(path.with_suffix(".bmp"))
    found = [
        {decode(side[n].image).tobytes() for n in range(len(side))}
        for side in sides(open_data(tmp_path / "p"))
    ]
    assert are_disjoint(found) and len(found[2]) == 12


@pytest.mark.parametrize("seed", range(8))
def test_no_group_or_copy_is_ever_divided(seed):
    rng, count = np.random.default_rng(seed), 200
    labels, copies = rng.integers(4, size=(count, 1)), rng.integers(2000, size=count).astype(str)
    groups = np.where(rng.random(count) < seed % 2 / 2, "", rng.integers(60, size=count).astype(str))
    is_held = splitting.held_out(labels.tolist(), groups.tolist(), copies.tolist(), 0.2, rng)
    for names in (groups, copies):
        assert set(names[is_held]) & set(names[~is_held]) <= {""}
    assert set(labels[is_held, 0]) == set(labels[~is_held, 0]) and 0.1 < is_held.mean() < 0.35


@pytest.mark.slow
def test_evaluate_leaves_out_the_photos_that_trained_the_model(cli, refusal, trained, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "photos")
    Image.new("RGB", (64, 48), "red").save(data / "red/new.png")
    command = ["evaluate", f"--data={data}", "--levels=10", f"--out={tmp_path}/out"]
    assert "does not list its training photos" in refusal(*command, f"--model={CHECKOUT}/tests/stored/run-1")
    assert "48 of these 61 photos were used in training" in cli(*command, f"--model={trained}").out
    assert {row["n"] for row in read_csv(tmp_path / "out/results.csv")} == {"13"}
    test = open_data(photos).split("test")
    for name in ("red/new.png", *(test[n].name for n in range(len(test)))):
        (data / name).unlink()
    assert "48 of these 48" in refusal(*command, f"--model={trained}")
