"""The recipes' configs, as pure functions."""

import os
import shutil
import subprocess
import sys

import pytest

from dcam.recipes.deep import DeepSettings
from dcam.registries import RECIPES
from tests.support import CHECKOUT


@pytest.mark.parametrize(("recipe", "preset"), [("paper", "paper"), ("deep", "quick"), ("full", "quick")])
def test_a_recipes_defaults_are_the_ones_that_it_uses(recipe, preset):
    assert RECIPES[recipe].settled(preset, {}, "resnet18", 3000) == RECIPES[recipe]()


@pytest.mark.parametrize(("count", "epochs"), [(50, 10), (1000, 6), (3000, 2), (90_000, 2)])
def test_quick_makes_up_for_few_photos_with_epochs_unless_they_are_given(count, epochs):
    assert DeepSettings.settled("quick", {}, photos=count).epochs == epochs
    assert DeepSettings.settled("quick", {"epochs": 3}, photos=count).epochs == 3


@pytest.mark.parametrize(
    ("flags", "weights"), [({}, (0, 200)), ({"cam_weight": 0}, (0, 0)), ({"soft_labels": True}, (300, 0))]
)
def test_the_maps_are_correlated_unless_the_squared_error_is_asked_for(flags, weights):
    settings = DeepSettings.settled("quick", flags)
    assert (settings.cam_weight, settings.correlation_weight) == weights


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_papers_recipe_works_without_the_deep_one(photos, teacher, tmp_path):
    code = shutil.copytree(CHECKOUT / "dcam", tmp_path / "dcam")
    shutil.rmtree(code / "recipes/deep")
    lines = (code / "registries.py").read_text().splitlines(keepends=True)
    (code / "registries.py").write_text("".join(line for line in lines if "recipes.deep" not in line))
    flags = [f"--data={photos}", f"--model={teacher}", "--preset=smoke", "--levels=8", "--out=run"]
    for recipe, code in (("deep", 1), ("paper", 0)):
        command = [sys.executable, "-m", "dcam", "train", *flags, f"--recipe={recipe}"]
        assert subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": "."}).returncode == code
    assert (tmp_path / "run/model/model.keras").exists()
