"""A rerun with another value of any flag is refused, unless that flag cannot change the results."""

import json
import re
import shutil

import keras
import pytest
from dcam.experiments.road import grid

from dcam.runs import folder as run_folder
from dcam.runs import lifecycle as frame
from dcam.runs import road as road_ranking
from dcam.settings import CAPTION_SETTINGS, TEACHER_SETTINGS
from tests import support
from tests.support import exhaustive

STORED = support.CHECKOUT / "tests/stored"
# These say where or how the work is done. ROAD's test in a study has a file of its own for each size.
HARMLESS = {"out", "strict", "dry_run", "strategy", "flagfile", "xla", "cache_gb", "road", "road_photos"}
TESTED_ELSEWHERE = {"camera", "camera_labelled", "boxes"}  # See test_camera.py and test_audit.py.
# Another value for each flag that is not a number. A flag that is in neither list fails the test.
OTHER = {
    "data": "{files}/fewer.csv",
    "degraded": "{photos}",
    "label_separator": "none",
    "label_case": "keep",
    "columns": "label=rotated",
    "value_range": "0,4095",
    "model": "{files}/rescaled.keras",
    "classes": "red,green,blue",
    "scaling": "tf",
    "channel_order": "bgr",
    "interpolation": "nearest",
    "transparency": "black",
    "cam_layer": "second",
    "output": "0",
    "cut_layer": "input",
    "method": "layercam",
    "methods": "layercam",
    "backbone": "other",
    "weights": "{files}/any",
    "bias": "fog",
    "levels": "5",
    "preset": "paper",
    "precision": "mixed_bfloat16",
    "recipe": "deep",
    "variant": "debiased_sb_mt",
    "variants": "debiased_sb_mt",
    "split": "train",
    "imputer": "fixed",
    "optimizer": "sgd",
    "fractions": "0.25",
}
NUMBERS = {"image_size": 48, "level": 3, "retrained_share": 0.5, "train_photos": 9, "test_photos": 6}
DEEP = (
    "adapter_cost",
    "jpeg_share",
    "feature_weight",
    "correlation_weight",
    "clean_share",
    "retrained_share",
    "control_rate_factor",
)
NEXT = {"red": "green", "green": "blue", "blue": "red"}
# What the refusal names, where that is not the flag itself.
CAUSES = {
    "recipe": "recipe|variants",
    **dict.fromkeys(
        ("data", "degraded", "columns", "label_separator", "label_case"), "their labels or their split"
    ),
    **dict.fromkeys(("train_photos", "test_photos", "validation_share", "split"), "photos"),
    "preset": "photos|epochs|steps|model was",
    "model": "backbone|answered otherwise|model was",
    "level": "level was",
    "variant": "variants",
}
FOR_BACKBONES = ("backbone", "weights", "image_size")


class Opened(BaseException):
    """The command got as far as holding its folder."""


@pytest.fixture(scope="module")
def files(photos, teacher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("identity")
    rows = [f"{path},{path.parent.name},{NEXT[path.parent.name]}" for path in sorted(photos.glob("*/*"))]
    (folder / "all.csv").write_text("\n".join(["file,label,rotated", *rows]))
    (folder / "fewer.csv").write_text("\n".join(["file,label,rotated", *rows[1:]]))
    (folder / "any").touch()
    model = keras.saving.load_model(teacher)
    keras.Sequential([keras.Input((None, None, 3)), *model.layers]).save(folder / "any_size.keras")
    layers = [keras.Input((32, 32, 3)), keras.layers.Rescaling(1 / 255), *model.layers[1:]]
    keras.Sequential(layers).save(folder / "rescaled.keras")
    return folder


@pytest.fixture
def attempt(cli, refusal, monkeypatch):
    """Runs a command up to the opening of its folder. Returns the refusal, if there was one."""

    def stop_once_open(*arguments, **options):
        with run_folder.open_run(*arguments, **options):
            raise Opened

    for module in (frame, road_ranking, grid):
        monkeypatch.setattr(module, "open_run", stop_once_open)

    def run(*words):
        try:
            return refusal(*words)
        except Opened:
            return None

    return run


@pytest.mark.slow
@pytest.mark.parametrize("command", ["train", *exhaustive("study1", "evaluate", "road", "road-study")])
def test_every_flag_is_part_of_a_runs_identity(
    command, cli, attempt, files, photos, teacher, tmp_path, monkeypatch
):
    monkeypatch.setitem(support.BACKBONES, "other", support.BACKBONES["tiny"])
    monkeypatch.setattr(type(support.BACKBONES["tiny"].sources[0]), "load", _add_one)
    # Each label flag gets a table in which it has something to decide.
    text = (files / "all.csv").read_text()
    (tmp_path / "case.csv").write_text(text.replace("1.png,red", "1.png,Red"))
    (tmp_path / "separator.csv").write_text(text.replace(",red", ",red;"))
    backbone = ["--backbone=tiny", "--weights=none"]
    own = [f"--model={teacher}"]
    base = {
        "train": [*own, "--recipe=paper"],
        "evaluate": own,
        "road": [*own, "--bias=blur", "--level=2"],
        "study1": [*backbone, "--preset=quick"],
        "road-study": ["--preset=quick"],
    }[command]
    flags = re.findall(r"^  --(\[no\])?(\w+)", cli(command, "--helpfull").out, re.MULTILINE)
    assert len(flags) > 10
    opened = {}
    for is_boolean, name in flags:
        if name in HARMLESS | TESTED_ELSEWHERE:
            continue
        first, data = list(base), files / "all.csv"
        if name.startswith("label_"):  # Other labels would not fit a model of three classes.
            first = backbone if command == "train" else first
            if command in ("evaluate", "road"):
                continue
            data = tmp_path / f"{name.removeprefix('label_')}.csv"
        if name in CAPTION_SETTINGS:
            first, data = backbone, STORED / "captions-2"
        if name in DEEP:
            first.append("--recipe=deep")
        if command == "train" and name in {*FOR_BACKBONES, *TEACHER_SETTINGS}:
            first = backbone
        elif name == "image_size" and command in ("evaluate", "road"):
            first += [f"--model={files}/any_size.keras", "--image_size=32"]
        elif name == "degraded":
            data = photos
            first = [word for word in first if not word.startswith(("--bias", "--level"))]
        first = [command, f"--data={data}", *first]
        if (out := opened.get(key := tuple(first))) is None:
            out = opened[key] = tmp_path / f"run{len(opened)}"
            assert attempt(*first, f"--out={out}") is None, name
            assert attempt(*first, f"--out={out}") is None, f"{name}: the same command must resume"
        recorded = json.loads((out / "run.json").read_text())["settings"]
        recorded |= recorded.get("paper", {}) | recorded.get("deep", {})
        if is_boolean:
            change = f"--{name}={not recorded[name]}"
        elif (command, name) == ("road-study", "model"):
            change = "--model=resnet18"
        elif name in OTHER and not isinstance(recorded.get(name), int):
            change = f"--{name}={OTHER[name].format(files=files, photos=photos)}"
        else:
            value = recorded.get(name)
            other = (
                (value / 2 or 0.25) if isinstance(value, float) else 2 if isinstance(value, list) else None
            )
            change = f"--{name}={NUMBERS.get(name) or other or (value or 0) + 1}"
        message = attempt(*first, change, f"--out={out}")
        assert message and re.search(f"holds a run.*({CAUSES.get(name, name)})", message), (change, message)


def _add_one(source, model, file):
    model.set_weights([array + 1 for array in model.get_weights()])


@pytest.mark.parametrize("flag", ["--scaling=unit", "--soft_labels"])
def test_a_version_1_run_is_not_resumed_with_what_it_did_not_record(refusal, tmp_path, flag):
    out = shutil.copytree(STORED / "run-1", tmp_path / "run")
    flags = ["--recipe=paper", "--epochs=2", "--batch_size=4", "--levels=100", f"--out={out}", flag]
    line = refusal("train", f"--data={STORED}/dataset-1", f"--model={STORED}/teacher.keras", *flags)
    assert "holds a run" in line
    assert (out / "run.json").read_text() == (STORED / "run-1/run.json").read_text()


def test_a_run_names_the_model_that_it_tests(cli, attempt, trained, photos, teacher, tmp_path):
    def record(name, *words):
        assert attempt(*words, f"--data={photos}", f"--out={tmp_path / name}") is None
        return json.loads((tmp_path / name / "run.json").read_text())

    assert record("road", "road", f"--model={trained}")["model"] == "debiased_mb_deep (from mine.keras)"
