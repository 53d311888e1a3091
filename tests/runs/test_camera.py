import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

import dcam
from dcam.biases import BIASES, camera_faults
from dcam.biases.camera import MAIN_FAULTS, Camera, drawn_faults
from dcam.data.folders import find_photos
from dcam.data.sources import open_data
from dcam.runs import camera_profile as camera_survey
from dcam.training import stand_ins
from dcam.training.diagnosis import Diagnosis
from tests.support import read_csv, value

FLAT = np.full((40, 60, 3), 150, np.float32)


def through(image, **faults):
    return camera_faults.through_camera(image, faults, np.random.default_rng(0))


def test_faults_come_in_a_cameras_order_however_they_are_listed():
    noise = through(FLAT, noise=10).std()
    assert through(FLAT, noise=10, blur=60).std() == pytest.approx(noise, rel=0.1)  # Blur would smooth it.
    assert through(FLAT, low_light=8, fog=4).mean() < 20  # Haze would brighten it.
    assert through(FLAT, jpeg=12, noise=10).std() < noise / 3


@pytest.mark.parametrize("name", ["blur", "motion_blur"])
def test_blur_and_shake_keep_a_points_light_and_place(name):
    point = np.zeros((101, 101, 3), np.float32)
    point[50, 50] = 1
    for seed in range(6):
        spread = camera_faults.through_camera(point, {name: 50}, np.random.default_rng(seed))[..., 0]
        rows, columns = np.indices(spread.shape) - 50
        assert spread.sum() == pytest.approx(1, abs=1e-3) and spread.max() < 0.5
        assert abs((spread * rows).sum()) < 0.01 and abs((spread * columns).sum()) < 0.01
        if name == "blur":
            assert np.sqrt((spread * rows**2).sum()) == pytest.approx(5.05, rel=0.03)


def test_each_draw_has_a_main_fault_and_many_have_several():
    draws = [drawn_faults(1.0, np.random.default_rng(seed)) for seed in range(200)]
    assert all(any(each.get(name) == most for name, most in MAIN_FAULTS.items()) for each in draws)
    assert {name for each in draws for name in each} == set(camera_faults.STAGES)
    assert np.mean([len(each) > 2 for each in draws]) > 0.4


def test_a_measured_camera_gives_only_its_own_faults():
    dark, image = Camera(measured=[{"low_light": 6}]), FLAT.astype(np.uint8)
    assert all(dark.apply(image + n, 1).mean() < 30 < dark.apply(image + n, 0.3).mean() for n in range(10))


@pytest.fixture(scope="module")
def dark(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("camera")
    for number, path in enumerate(sorted(photos.glob("*/1[0-3].png"))):
        Image.fromarray(BIASES["low_light"]().apply(dcam.read_image(path), 6)).save(folder / f"{number}.png")
    return folder


@pytest.mark.slow
def test_check_names_the_fault_and_its_cost_and_calls_clean_photos_clean(
    cli, dark, photos, teacher, tmp_path
):
    (tmp_path / "broken.jpg").write_text("no photo")
    command, out = ["check", f"--model={teacher}", f"--data={photos}"], tmp_path / "dark"
    result = cli(*command, f"--out={out}", dark, photos / "red/00.png", tmp_path / "broken.jpg")
    assert re.search(r"12 of 13 photos are not clean.*darkness.*answers", result.out, re.DOTALL)
    assert "skipped" in result.err and ".partial" not in result.err
    *rows, clean = sorted(read_csv(out / "camera.csv"), key=lambda row: row["clean"])
    faults = ["blur", "motion_blur", "fog", "low_light", "colour_temperature", "noise", "jpeg"]
    assert list(clean) == ["file", *faults, "unlikeness", "clean"] and clean["file"] == f"{photos}/red/00.png"
    assert {clean[name] for name in faults} == {"0"} and float(clean["unlikeness"]) < 1
    assert np.median([float(row["low_light"]) for row in rows]) == pytest.approx(6, rel=0.25)
    assert (
        f"(PCC) of {value(out / 'evaluation', 'regular', 1, 'pcc'):.2f}" in (out / "report.html").read_text()
    )
    assert "The photo looks clean" in cli(*command, f"--out={tmp_path}/clean", photos / "red/00.png").out
    assert find_photos(tmp_path) == [tmp_path / "broken.jpg"]


@pytest.mark.slow
@pytest.mark.exhaustive
def test_training_for_a_camera_helps_it_and_resumes(
    cli, refusal, dark, photos, teacher, tmp_path, monkeypatch
):
    flags = [
        f"--model={teacher}",
        f"--data={photos}",
        "--levels=1",
        "--batch_size=8",
        f"--out={tmp_path}/run",
    ]
    cli("train", *flags, f"--camera={dark}")
    bias = json.loads((tmp_path / "run/model/model.json").read_text())["bias"]
    assert len(bias["measured"]) == 12 and all(next(iter(each)) == "low_light" for each in bias["measured"])
    before, after = (value(tmp_path / "run", name, 1, "pcc") for name in ("regular", "debiased_mb_deep"))
    assert after > max(before + 0.1, 0.8)
    cli("evaluate", f"--model={tmp_path}/run", f"--data={photos}", f"--out={tmp_path}/again")
    assert value(tmp_path / "again", "debiased_mb_deep", 1, "pcc") == pytest.approx(after, abs=1e-3)
    (fewer := shutil.copytree(dark, tmp_path / "fewer")).joinpath("0.png").unlink()
    assert "the camera's photos changed" in refusal("train", *flags, f"--camera={fewer}")
    monkeypatch.delattr(camera_survey, "Diagnosis")
    assert "kept epoch" not in cli("train", *flags, f"--camera={dark}").err


@pytest.mark.slow
def test_a_look_that_no_formula_has_is_learned_from_the_frames(cli, refusal, photos, teacher, tmp_path):
    """A lens with stripes and a strong tint, under which the teacher gives every photo one class."""
    for file in sorted(photos.glob("*/*")):
        pixels = dcam.read_image(file)[::-1] * 0.3 + [150, 20, 20] + 25 * (np.arange(64) % 8 < 4)[:, None]
        part = "test" if file.stem > "11" else "labelled" if file.stem < "02" else "camera"
        # The camera sees few green things.
        if not (part == "camera" and file.parent.name == "green" and file.stem > "05"):
            (tmp_path / part / file.parent.name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.uint8(pixels)).save(tmp_path / part / file.parent.name / file.name)
    flags = [f"--model={teacher}", f"--data={photos}"]
    said = " ".join(cli("check", *flags, f"--out={tmp_path}/checked", tmp_path / "test").out.split())
    assert (
        "24 of 24 photos are not clean. No fault" in said and "“red” for 100% of these, against 33%" in said
    )
    flags += ["--batch_size=4", "--levels=1", f"--camera={tmp_path}/camera", f"--out={tmp_path}/run"]
    result = cli("train", *flags, f"--camera_labelled={tmp_path}/labelled")
    assert "their look is learned" in result.err
    page = (tmp_path / "run/report.html").read_text()
    assert "worth shipping" not in page and page.count("<figcaption>Your photo") == 8
    assert "labelled photos changed" in refusal("train", *flags)
    audited = cli("audit", f"--model={tmp_path}/run", f"--data={tmp_path}/test", f"--out={tmp_path}/audited")
    assert "used in training" in refusal(
        "audit", f"--model={tmp_path}/run", f"--data={tmp_path}/labelled", f"--out={tmp_path}/no"
    )
    before, after = (
        value(tmp_path / "audited", name, 0, "accuracy") for name in ("regular", "debiased_mb_deep")
    )
    assert after > before + 0.15 and "is ahead" in " ".join(audited.out.split())
    assert "all seem to be of one class" in page  # The stand-ins fail here, so only the labels may teach.


def test_the_borders_between_classes_move_to_the_gaps_whatever_their_shares():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [150, 30, 10])
    logits = 4 * np.eye(3)[truth] + [3.5, 0, 0] + rng.normal(0, 0.5, (190, 3))
    assert (logits.argmax(axis=1) == truth)[150:].mean() < 0.9
    assert (stand_ins._regrouped(softmax(logits, axis=1), np.full(190, -1)) == truth).all()


def test_bad_input_is_named_and_leaves_nothing(refusal, dark, photos, teacher, tmp_path):
    flags = [f"--model={teacher}", f"--data={photos}", f"--out={tmp_path}/out"]
    (tmp_path / "empty").mkdir()
    assert "name at least one" in refusal("check", *flags)
    assert "no such file" in refusal("check", *flags, tmp_path / "absent")
    assert "no photos found" in refusal("train", *flags, f"--camera={tmp_path}/empty")
    assert "cannot be fog" in refusal("train", *flags, f"--camera={dark}", "--bias=fog")
    few = shutil.copytree(dark, tmp_path / "few", ignore=shutil.ignore_patterns("1*"))
    assert "at least 10" in refusal("check", *flags, f"--data={few}", dark)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.exhaustive
def test_real_faults_are_named_and_a_simulated_blur_is_measured(real_data):
    diagnosis = Diagnosis(open_data(real_data / "flickr8k/val2014").split("train"), 224)

    def faults(pattern, level=0):
        paths = sorted(real_data.glob(pattern))[:60]
        return diagnosis.faults(BIASES["blur"]().apply(dcam.read_image(path), level) for path in paths)

    for name, fault in (("low_light", "low_light"), ("haze", "fog"), ("shake", "motion_blur")):
        main = [next(iter(each)) for each in faults(f"pairs/{name}/degraded/*") if each]
        assert max(set(main), key=main.count) == fault
    assert np.mean([not each for each in faults("coco/val2017/*")]) >= 0.85
    for sigma in (8, 32):
        found = [each.get("blur", 0) for each in faults("coco/val2017/*", sigma)]
        assert np.median(found) == pytest.approx(sigma, rel=0.25)
