import re
import shlex
import shutil

import pytest
from PIL import Image, ImageFilter

import dcam
from dcam.recipes import matching
from dcam.recipes.deep import front_end_fit
from tests.support import CHECKOUT, read_csv


@pytest.mark.slow
def test_the_how_to_pages_commands_and_python_run(cli, photos, teacher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(matching, "_MOST_QUICK_EPOCHS", 2)
    monkeypatch.setattr(front_end_fit, "_LEAST_FOR_A_CAMERA", 128)
    shutil.copytree(photos, "photos")
    shutil.copy(teacher, "mine.keras")
    (tmp_path / "camera").mkdir()
    for name in ("blue", "red"):
        Image.open(photos / name / "00.png").filter(ImageFilter.GaussianBlur(2)).save(f"camera/{name}.jpg")
    names = {}
    for language, block in re.findall(
        r"```(\w+)\n(.*?)```", (CHECKOUT / "docs" / "howto.md").read_text(), re.S
    ):
        if language == "python":
            exec(block, names)
        else:
            for line in block.splitlines():
                cli(*shlex.split(line)[1:])
    assert [row["label"] for row in read_csv("heatmaps/explanations.csv")] == ["blue", "red"]
    assert "48" in {row["level"] for row in read_csv("scores/results.csv")}
    assert sorted(path.parent.name for path in tmp_path.glob("served/*/saved_model.pb")) == ["1", "2"]
    assert names["cams"].shape == (1, 8, 8)
    # The command and the function train the same model.
    for folder in ("debiased", "my_model"):
        assert (dcam.load(folder).explain(names["images"]).cams == names["result"].cams).all()
