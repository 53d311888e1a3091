import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import CHECKOUT


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_manuals_diff_adds_a_term_that_trains(photos, teacher, tmp_path):
    shutil.copytree(CHECKOUT / "dcam", tmp_path / "dcam")
    diff = re.search(r"```diff\n(.*?)```", (CHECKOUT / "docs/development.md").read_text(), re.DOTALL)[1]
    subprocess.run(["git", "apply"], input=diff, text=True, cwd=tmp_path, check=True)

    def last_epoch(weight):
        flags = [f"--data={photos}", f"--model={teacher}", "--recipe=paper", "--levels=60", "--batch_size=4"]
        command = [sys.executable, "-m", "dcam", "train", *flags, f"--smoothness_weight={weight}"]
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        subprocess.run([*command, f"--out=run{weight}"], cwd=tmp_path, env=environment, check=True)
        return json.loads((tmp_path / f"run{weight}/history/seed0/debiased_mb_mt.json").read_text())[
            "epochs"
        ][-1]

    assert last_epoch(10_000)["train_smoothness"] < 0.97 * last_epoch(0)["train_smoothness"]
