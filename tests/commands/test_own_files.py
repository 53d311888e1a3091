"""dcam touches only what it made, and never takes that for data."""

import os
import shutil
import stat

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image

import dcam
from dcam.data import cifar10, imagenette, scenes
from dcam.data.dataset import Dataset
from dcam.data.sources import open_data
from dcam.io import cache_folder
from dcam.report import fonts
from dcam.report.contact_sheet import ContactSheets, tile
from dcam.report.html import save_figures
from tests.support import CHECKOUT, read_csv

STORED = CHECKOUT / "tests/stored"
MODEL = f"--model={STORED}/run-1"


def test_clearing_the_cache_leaves_what_is_not_dcams(cli, refusal, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("DCAM_CACHE_DIR", str(tmp_path))
    own = [open_data(photos).folder, tmp_path / "downloads" / imagenette.URL.rpartition("/")[2]]
    mine = ["datasets/my_photos/a.png", "datasets/imagenette/a.png", "downloads/thesis.pdf", "features/a"]
    for path in (*(tmp_path / name for name in [*mine, f"features/{'0' * 32}/notes"]), own[1]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("content")
    (link := tmp_path / "datasets/cifar10").symlink_to(shutil.copytree(own[0], tmp_path / "elsewhere"))
    assert "left alone" in cli("cache", "--clear=all").out
    assert not any(path.exists() for path in own) and Dataset(link).counts
    assert "did not make" in refusal("train", "--data=imagenette", f"--out={tmp_path}/run")
    assert all((tmp_path / name).exists() for name in [*mine, f"features/{'0' * 32}/notes"])


def test_the_cache_knows_the_names_of_its_own_entries(tmp_path):
    (file := tmp_path / cifar10.URL.rpartition("/")[2]).touch()
    assert cache_folder.is_own("downloads", file)
    for kind in scenes.KINDS:
        (folder := tmp_path / f"{kind}-{scenes.EDITION}").mkdir()
        assert cache_folder.is_own("datasets", folder)


@pytest.mark.parametrize("command", ["prepare", "explain"])
def test_an_empty_out_is_filled_and_not_replaced(cli, photos, tmp_path, monkeypatch, command):
    (out := tmp_path / "volume").mkdir(0o700)
    (out / "lost+found").mkdir()
    monkeypatch.chdir(out)
    before, beside = out.stat(), tmp_path.stat().st_mtime_ns
    words = ["folder", f"--source={photos}"] if command == "prepare" else [MODEL, photos / "red/00.png"]
    cli(command, *words, "--out=.")
    assert (out.stat().st_ino, stat.S_IMODE(out.stat().st_mode)) == (before.st_ino, 0o700)
    assert len(os.listdir(".")) > 3 and not list(out.glob(".*"))
    assert tmp_path.stat().st_mtime_ns == beside  # The parent of a mount point may be read-only.


def test_dcams_output_inside_the_data_is_not_data(cli, refusal, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "p")
    for out in ("heat", "red/heat", "results/heat"):
        assert "Explained 20 of 20" in cli("explain", MODEL, f"--out={data / out}", data / "red").out
    shutil.copy(photos / "red/00.png", shutil.copytree(STORED / "run-1", data / "scores"))
    shutil.copytree(STORED / "dataset-1", data / "prepared")
    assert open_data(data).fingerprint == open_data(photos).fingerprint
    (data / "red").rename(data / "2")
    assert "its 2 is not a SavedModel" in refusal("export", MODEL, f"--out={data}")


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    dcam.load(STORED / "run-1").save("~/x")
    assert dcam.load("~/x").export("~/served") == tmp_path / "home/served/1"
    assert os.listdir(".") == ["home"]


@pytest.mark.slow
def test_a_bundles_order_depends_on_the_clean_photos(cli, photos, teacher, tmp_path):
    def order(name, corner):
        data = shutil.copytree(photos, tmp_path / name)
        for path in data.glob("*/*"):
            (image := Image.open(path)).putpixel((0, 0), (corner,) * 3)
            image.save(path)
        cli("bundle", f"--data={data}", f"--model={teacher}", f"--out={data}/bundle", "--levels=30")
        return Dataset(data / "bundle").split("train").labels.tolist()

    assert order("first", 0) == order("again", 0) != order("other", 1)


def test_long_names_with_one_stem_and_linked_folders_are_explained(cli, photos, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("é" * 125 + "x.png", "é" * 125 + "x.jpg", "y" * 255):
        shutil.copy(photos / "red/00.png", folder / name)
    (folder / "linked").symlink_to(photos / "red")
    assert "23 of 23" in cli("explain", MODEL, f"--out={tmp_path}/out", "--strict", folder).out
    overlays = {row["overlay"] for row in read_csv(tmp_path / "out/explanations.csv")}
    assert len(overlays) == 23 and all((tmp_path / "out" / name).exists() for name in overlays)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_flag_and_class_files_must_be_utf_8(refusal, photos, teacher, tmp_path, encoding):
    (tmp_path / "flags").write_text("--preset=é\r\n# A note\r\n", encoding=encoding)
    (tmp_path / "classes").write_text("blue\r\ngreen\r\né\r\n", encoding=encoding)
    command = ["train", f"--data={photos}", f"--model={teacher}", f"--out={tmp_path}/run"]
    is_read = encoding == "utf-8-sig"
    line = refusal(*command, "--flagfile", tmp_path / "flags")
    assert ("unknown preset 'é'" if is_read else "flags: not UTF-8") in line
    line = refusal(*command, f"--classes={tmp_path}/classes")
    assert ("are blue, green, é" if is_read else "classes: not UTF-8") in line


def _font_with_cat_and_dog(path):
    def bar(height):
        pen = TTGlyphPen(None)
        pen.moveTo((0, 0))
        for point in ((0, height), (900, height), (900, 0)):
            pen.lineTo(point)
        pen.closePath()
        return pen.glyph()

    font, glyphs = FontBuilder(1000, isTTF=True), {".notdef": bar(1), "cat": bar(300), "dog": bar(900)}
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap({ord("猫"): "cat", ord("犬"): "dog"})
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    font.setupHorizontalHeader(ascent=900, descent=-100)
    font.setupNameTable({"familyName": "WenQuanYi Bars", "styleName": "Regular", "psName": "Bars"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    return str(path)


@pytest.mark.parametrize("is_installed", [True, False])
def test_names_outside_the_default_font_are_drawn_apart(
    drawing, request, tmp_path, monkeypatch, is_installed
):
    font = _font_with_cat_and_dog(tmp_path / "bars.ttf")
    manager = font_manager.fontManager
    monkeypatch.setattr(manager, "ttflist", [each for each in manager.ttflist if each.name == "DejaVu Sans"])
    if is_installed:
        manager.addfont(font)
    fonts.families.cache_clear()
    request.addfinalizer(fonts.families.cache_clear)
    assert fonts.legible("猫") == ("猫" if is_installed else "<U+732B>")

    def drawn(name):
        (figure := Figure((1, 1))).suptitle(name)
        with drawing():
            save_figures(tmp_path, [("f", figure)])
        (sheets := ContactSheets(tmp_path)).add(tile(np.zeros((8, 8, 3), np.uint8), "", name))
        sheets.flush()
        return [np.asarray(Image.open(tmp_path / file)) for file in ("figures/f.png", "contact_sheet.png")]

    assert not any(map(np.array_equal, drawn("猫"), drawn("犬")))
