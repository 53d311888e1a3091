"""The report's words, for made-up results whose truth is known."""

import re
import types

import numpy as np
import pytest
from dcam.experiments.study import claims

from dcam.biases import simulated
from dcam.evaluation import readable
from dcam.evaluation.results import Results
from dcam.report.conclusion import conclude
from dcam.training.variants import VARIANTS

OURS = "debiased_mb_mt"
STEADY = {
    ("regular", "pcc"): (1, 0.85, 0.41),
    ("regular", "accuracy"): (0.9, 0.8, 0.5),
    ("regular", "agreement"): (1, 0.85, 0.5),
    ("mean_cam", "pcc"): (0.55, 0.55, 0.55),
    ("mean_cam", "pcc_predicted"): (0.55, 0.55, 0.55),
    (OURS, "pcc"): (1, 0.9, 0.66),
    (OURS, "pcc_predicted"): (1, 0.9, 0.66),
    (OURS, "accuracy"): (0.9, 0.85, 0.7),
    (OURS, "agreement"): (1, 0.9, 0.7),
}


def made_up(table, spread=0.005, backbone="net"):
    """Results with these values at σ = 0, 8 and 32."""
    results, rng = Results.__new__(Results), np.random.default_rng(0)
    results.bias, results.photos, results.backbone = simulated("blur", [8, 32]), range(500), backbone
    results._replicates = {
        (variant, level, metric): [value + np.r_[0, rng.normal(0, spread, 1000)]]
        for (variant, metric), values in table.items()
        for level, value in zip(results.bias.levels, values, strict=True)
    }
    results.variants, results.compared = list(dict.fromkeys(variant for variant, _ in table)), []
    results.task = types.SimpleNamespace(metrics=("pr_auc", "accuracy"), classifies=True)
    results.trials = [types.SimpleNamespace(files={key[:2]: key[:2] for key in results._replicates})]
    return results


def starred(conclusion):
    header, *rows = conclusion.table
    return {(row[0], name) for row in rows for name, cell in zip(header, row, strict=True) if "*" in cell}


def test_only_a_gain_on_real_photos_is_worth_shipping():
    conclusion = conclude([results := made_up(STEADY)])
    assert "under simulated blur, at no clear cost" in conclusion.headline and not starred(conclusion)
    assert "worth shipping" not in conclusion.advice
    assert ["Heatmaps’ match (σ = 32)", "0.66", "0.41", "0.55"] in conclusion.table
    assert not re.search("_|σ|PCC", conclusion.headline + conclusion.advice)
    results.bias.is_continuous = False
    assert conclude([results]).advice == "It is worth shipping."


def test_every_loss_to_any_rival_is_starred():
    losses = {(OURS, "pcc"): (0.85, 0.8, 0.66), (OURS, "pcc_predicted"): (0.8, 0.7, 0.5)}
    losses |= {(OURS, "agreement"): (0.97, 0.9, 0.7), ("finetuned_mb_st", "accuracy"): (0.9, 0.85, 0.82)}
    conclusion = conclude([made_up(STEADY | losses)])
    assert "is behind a rival" in conclusion.headline
    assert starred(conclusion) == {
        ("Heatmaps’ match (clean)", "Original model"),
        ("Heatmaps’ match (σ = 8)", "Original model"),
        ("Match for its own answer (σ = 32)", "Constant map"),
        ("Answers as for the clean photo (clean)", "Original model"),
        ("Accuracy (σ = 32)", readable("finetuned_mb_st")),
    }


@pytest.mark.parametrize(
    ("pccs", "words"), [((1, 0.85, 0.41), "does not clearly"), ((1, 0.9, 0.5), "improves")]
)
def test_no_gain_or_none_over_the_constant_map_is_not_to_be_shipped(pccs, words):
    conclusion = conclude([made_up(STEADY | {(OURS, "pcc"): pccs})])
    assert words in conclusion.headline and conclusion.advice.startswith("Do not ship")


def test_a_loss_under_another_fault_is_told_too():
    other = made_up(STEADY | {(OURS, "pcc"): (1, 0.85, 0.3)})
    other.bias = simulated("low_light", [8, 12])
    other.bias.levels = (0.0, 8.0, 32.0)
    assert ("Heatmaps’ match (low light, stops = 32)", "Original model") in starred(
        conclude([made_up(STEADY), other])
    )


@pytest.mark.parametrize(
    ("pccs", "words"),
    [
        ((1, 0.85, 0.41), "have a problem"),
        ((1, 0.99, 0.95), "heatmaps hold under simulated blur."),
        ((1, 0.99, 0.9), "unclear"),
    ],
)
def test_a_plain_model_is_told_whether_its_maps_have_a_problem(pccs, words):
    plain = {key: values for key, values in STEADY.items() if key[0] != OURS}
    assert words in conclude([made_up(plain | {("regular", "pcc"): pccs})]).headline


def test_a_claim_names_what_is_missing_and_the_constant_map_meets_any_debiased_variant():
    results = made_up(STEADY)
    assert claims.BEATS_CONSTANT.judge(results)[1] == "yes"
    found, verdict = claims.BEATS_FINE_TUNING[1].judge(results)
    assert verdict == "not run" and "add finetuned_mb_st to --variants" in found
    assert all(readable(name) != name for name in VARIANTS)


def test_an_interval_that_straddles_is_never_a_no():
    pccs = {"regular": (0.4, 0.4, 0.41), "finetuned_sb_st": (0.59,) * 3, "debiased_sb_mt": (0.58,) * 3}
    pccs[OURS] = (0.39,) * 3
    results = made_up({(name, "pcc"): values for name, values in pccs.items()}, spread=0.03)
    results._replicates[OURS, None, "bias_r2"] = [np.r_[-0.01, np.linspace(-0.2, 0.2, 1000)]]
    results.compared = [made_up({(OURS, "pcc"): (0.38,) * 3}, 0.05, "other")]
    for check in (
        claims.falls_with_level("pcc"),
        claims.gain_ratio("pcc", "debiased_sb_mt", "finetuned_sb_st", 6),
        claims.gain_over_regular(OURS, 2),
        claims.gain_over_regular("finetuned_sb_st", 0.44, at_most=True),
        claims.predicts_level(OURS),
        claims.backbone_order(OURS, "net", "other"),
    ):
        assert check(results)[1] == "unclear"
