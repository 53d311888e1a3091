import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageFilter

import dcam
from tests.support import read_csv


def test_files_and_folders_with_bad_ones_among_them(cli, trained, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    picture = Image.open(photos / "red" / "00.png")
    picture.save("in/a.png")
    picture.resize((300, 1)).save("in/a.JPG")
    picture.resize((40, 90)).save("=cmd.png")
    (tmp_path / "in" / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    result = cli(
        "explain",
        f"--model={trained}",
        "--out=out",
        "--label=green",
        "in",
        "gone.jpg",
        "=cmd.png",
        "in/a.png",
    )
    assert "broken.jpg" in result.err and "gone.jpg" in result.err and "3 of 5" in result.out

    rows, stored = read_csv("out/explanations.csv"), np.load("out/cams.npz")
    assert [row["file"] for row in rows] == ["in/a.JPG", "in/a.png", "'=cmd.png"]
    assert [Image.open(f"out/{row['overlay']}").size for row in rows] == [(300, 1), (64, 48), (40, 90)]
    expected = dcam.load(trained).explain([dcam.read_image(file) for file in stored["files"]], "green")
    np.testing.assert_allclose(stored["cams"], expected.cams, atol=1e-6)
    assert (rows[1]["label"], rows[1]["explained_label"]) == ("red", "green")
    assert float(rows[1]["probability"]) == pytest.approx(expected.probabilities[1, 2])
    assert float(rows[1]["bias_level"]) == pytest.approx(expected.bias_levels[1])
    assert Image.open("out/contact_sheet.png").width > 3 * 224


def test_many_photos_fill_more_sheets(cli, trained, photos, tmp_path):
    extra = shutil.copy(photos / "red" / "00.png", tmp_path)
    cli("explain", f"--model={trained}", f"--out={tmp_path}/out", photos, extra)
    assert sorted(p.name for p in (tmp_path / "out").glob("*.png")) == [
        "contact_sheet.png",
        "contact_sheet_2.png",
    ]
    assert len(list((tmp_path / "out" / "overlays").rglob("*.png"))) == 61


def test_refusals_write_nothing(refusal, trained, photos, study, tmp_path):
    command = ["explain", f"--model={trained}", f"--out={tmp_path}/out"]
    assert "blue, green, red" in refusal(*command, "--label=mauve", photos)
    assert "gone.jpg" in refusal(*command, "--strict", photos / "red", tmp_path / "gone.jpg")
    assert "at least one photo" in refusal(*command)
    assert "is a study" in refusal("explain", f"--model={study.folder}", f"--out={tmp_path}/out", photos)
    assert not list(tmp_path.iterdir())


def test_a_plain_keras_file_is_explained_as_grad_cam_does(cli, teacher, photos, tmp_path):
    file, flags = photos / "red/00.png", ["--classes=b,g,r", "--opacity=0.3", "--colour_map=turbo"]
    cli("explain", f"--model={teacher}", *flags, f"--out={tmp_path}", file)
    photo = dcam.read_image(file)
    cam = dcam.grad_cam(keras.saving.load_model(teacher), tf.image.resize([photo], (32, 32)))[0]
    np.testing.assert_allclose(np.load(tmp_path / "cams.npz")["cams"][0], cam, atol=1e-4)
    expected = dcam.overlay(photo, cam, opacity=0.3, colour_map="turbo")
    np.testing.assert_allclose(dcam.read_image(tmp_path / "overlays/00.png").astype(int), expected, atol=3)
    assert read_csv(tmp_path / "explanations.csv")[0]["label"] == "r"


def test_before_is_drawn_beside_after(cli, refusal, trained, teacher, photos, tmp_path):
    Image.open(photos / "red/00.png").filter(ImageFilter.GaussianBlur(6)).save(file := tmp_path / "soft.png")
    assert "--compare needs" in refusal(
        "explain", f"--model={teacher}", "--compare", f"--out={tmp_path}/out", file
    )
    cli("explain", f"--model={trained}", "--compare", f"--out={tmp_path}/out", file)
    stored = np.load(tmp_path / "out/cams.npz")
    np.testing.assert_allclose(
        stored["original_cams"], dcam.load(teacher).explain([dcam.read_image(file)], 2).cams, atol=1e-4
    )
    assert np.abs(stored["original_cams"] - stored["cams"]).max() > 0.01
    for name in ("comparisons/soft.png", "comparison_sheet.png"):
        assert Image.open(tmp_path / "out" / name).width > 3 * 224
