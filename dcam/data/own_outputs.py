"""Telling the folders that dcam wrote from a user's photos, so that no figure or overlay becomes data."""

import re
from pathlib import Path

_RECORDS = ("run.json", "model.json", "manifest.json", "stimuli.json")
_FORMAT = re.compile(rb'\{\s*"format": "dcam-')
# These have no record of their own: the outputs of `explain`, `audit`, `check`, `export` and the survey.
_TELLTALES = (
    ("explanations.csv", "cams.npz"),
    ("photos.csv", "results.csv", "report.html"),
    ("camera.csv", "report.html", "figures"),
    ("saved_model.pb", "assets.extra/classes.json"),
    ("participants.csv", "report.html", "figures"),
)


def is_own_output(folder: Path) -> bool:
    if any(all((folder / name).exists() for name in names) for names in _TELLTALES):
        return True
    return any(_is_record(folder / name) for name in _RECORDS)


def _is_record(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_FORMAT.match(file.read(64)))
