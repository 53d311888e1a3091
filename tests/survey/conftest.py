import contextlib
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from dcam.experiments.survey.stimulus_set import CAMS, LEVELS, picture_name
from PIL import Image


@pytest.fixture(scope="session")
def stimuli(tmp_path_factory):
    """Ten classes of two photos, and five for practice. No two pictures are alike."""
    folder, rng, photos = tmp_path_factory.mktemp("stimuli"), np.random.default_rng(0), {}
    (folder / "pictures").mkdir()
    for number in range(25):
        names = [picture_name(number, level, cam) for level in LEVELS for cam in (None, *CAMS)]
        for name in names:
            Image.fromarray(rng.integers(0, 256, (24, 32, 3), np.uint8)).save(folder / name)
        photos[number] = {
            "label": f"<b>thing {number % 10}",
            "cells": {name: rng.random(25).tolist() for name in names},
        }
    shortlist = {photos[number]["label"]: [number, number + 10] for number in range(10)}
    content = {"photos": photos, "shortlist": shortlist, "practice": list(range(20, 25))}
    (folder / "stimuli.json").write_text(json.dumps({"format": "dcam-stimuli", "version": 1, **content}))
    (folder / "consent.txt").write_text("A test form.\n\n<script>alert(1)</script>")
    return folder


@pytest.fixture(scope="session")
def serving(stimuli):
    """Runs the real server on loopback, and kills it without warning."""

    @contextlib.contextmanager
    def serve(study, out, port=0):
        flags = [
            f"--stimuli={stimuli}",
            f"--consent={stimuli}/consent.txt",
            f"--study={study}",
            f"--out={out}",
        ]
        command = [sys.executable, "-m", "dcam", "survey", "serve", *flags, f"--port={port}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            finally:
                process.kill()

    return serve
