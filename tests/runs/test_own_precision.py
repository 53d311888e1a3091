"""When `dcam train` takes bfloat16 by itself."""

import dataclasses

import keras
import pytest

from dcam import cluster, devices
from dcam.data.sources import open_data
from dcam.models.backbones import BACKBONES
from dcam.runs import train
from dcam.runs.bias_choice import bias_for
from dcam.runs.earlier_run import NO_RUN, EarlierRun
from dcam.runs.model_spec import ModelChoice

BFLOAT16 = "mixed_bfloat16"


@pytest.fixture
def plan(photos, monkeypatch):
    monkeypatch.setitem(BACKBONES, "tiny", dataclasses.replace(BACKBONES["tiny"], gains_from_bfloat16=True))
    dataset, tiny = open_data(photos), ModelChoice(backbone="tiny", weights="none")

    def make(has_it=True, choice=tiny, preset="quick", recipe=None, earlier=NO_RUN, **flags):
        monkeypatch.setattr(train, "cpu_has_bfloat16", lambda: has_it)
        bias = bias_for(dataset, None, None)
        return train.plan_training(dataset, choice, bias, None, preset, recipe, flags, earlier)

    return make


def precision_of(plan):
    assert plan.settings.precision == plan.recipe.settings.precision
    return plan.settings.precision


def test_a_new_run_takes_bfloat16_where_the_processor_has_it_and_says_so(plan):
    assert precision_of(chosen := plan()) == BFLOAT16
    assert any("--precision=float32" in note for note in chosen.notes)


@pytest.mark.parametrize(
    "change",
    [
        {"has_it": False},
        {"precision": "float32"},
        {"preset": "paper"},
        {"recipe": "paper"},
        {"adapter_cost": 0},
    ],
)
def test_other_runs_stay_in_float32(plan, change):
    assert precision_of(chosen := plan(**change)) == "float32"
    assert not any("bfloat16" in note for note in chosen.notes)


def test_a_given_model_an_untried_backbone_and_several_workers_stay_in_float32(plan, monkeypatch):
    pooled = keras.layers.GlobalAveragePooling2D()(
        keras.layers.Conv2D(4, 3, 4)(start := keras.Input((32, 32, 3)))
    )
    given = keras.Model(start, keras.layers.Dense(3, "softmax")(pooled))
    assert precision_of(plan(choice=ModelChoice(model=given))) == "float32"
    with monkeypatch.context() as patch:
        patch.setattr(cluster, "workers", lambda: 2)
        assert precision_of(plan()) == "float32"
    monkeypatch.setitem(BACKBONES, "tiny", dataclasses.replace(BACKBONES["tiny"], gains_from_bfloat16=False))
    assert precision_of(plan()) == "float32"


@pytest.mark.parametrize("had_it", [True, False])
def test_a_run_keeps_its_precision_when_it_resumes_on_another_processor(plan, had_it):
    first = plan(had_it)
    record = {"preset": "quick", "settings": first.identity(), "flags": list(first.flags)}
    assert plan(not had_it, earlier=EarlierRun(record)).identity() == first.identity()


@pytest.mark.parametrize("has_it", [True, False])
def test_emulated_bfloat16_is_warned_of(monkeypatch, has_it):
    warnings = []
    monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda: has_it)
    monkeypatch.setattr(devices.log, "warning", warnings.append)
    devices.announce_device(BFLOAT16)
    assert any("--precision=float32" in each for each in warnings) != has_it
