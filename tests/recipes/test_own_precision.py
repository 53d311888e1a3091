"""When `dcam train` takes bfloat16 by itself."""

import json
import types

import pytest

from dcam.data.sources import open_data
from dcam.io import devices
from dcam.registries import BACKBONES
from dcam.runs.model_choice import ModelChoice
from dcam.runs.train_plan import plan_training
from tests.support import small_classifier

BFLOAT16 = "mixed_bfloat16"


@pytest.fixture
def plan(photos, monkeypatch):
    monkeypatch.setitem(BACKBONES, "resnet18", BACKBONES["tiny"])

    def make(has_it=True, workers=1, flags=None, choice=None, **options):
        monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda: has_it)
        choice = choice() if choice else ModelChoice(backbone="resnet18", weights="none")
        with monkeypatch.context() as patch:
            patch.setattr(devices, "cluster", types.SimpleNamespace(workers=lambda: workers))
            return plan_training(open_data(photos), choice, flags or {}, **options)

    return make


def test_a_new_run_takes_bfloat16_where_the_processor_has_it_and_says_so(plan):
    chosen = plan()
    assert chosen.settings.precision == chosen.paper.settings.precision == BFLOAT16
    assert any("--precision=float32" in note for note in chosen.notes)


@pytest.mark.parametrize(
    "change",
    [
        {"has_it": False},
        {"workers": 2},
        {"flags": {"precision": "float32"}},
        {"preset": "paper"},
        {"recipe": "paper"},
        {"recipe": "full"},
        {"choice": lambda: ModelChoice(small_classifier())},
        {"choice": lambda: ModelChoice(backbone="tiny", weights="none")},
    ],
)
def test_other_runs_stay_in_float32(plan, change):
    chosen = plan(**change)
    assert chosen.settings.precision == "float32" and not any("bfloat16" in note for note in chosen.notes)


@pytest.mark.parametrize("had_it", [True, False])
def test_a_run_keeps_its_precision_when_it_resumes_on_another_processor(plan, had_it, tmp_path):
    first = plan(had_it).identity()
    record = {"format": "dcam-run", "version": 7, "data": "photos", "timings": {}, "preset": "quick"}
    (tmp_path / "run.json").write_text(json.dumps(record | {"settings": first}))
    assert plan(not had_it, out=tmp_path).identity() == first


@pytest.mark.parametrize("has_it", [True, False])
def test_emulated_bfloat16_is_warned_of(monkeypatch, warned, has_it):
    monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda: has_it)
    devices.announce_device(BFLOAT16)
    assert any("--precision=float32" in each for each in warned) != has_it
