import numpy as np
import pytest

import dcam
from dcam.biases import simulated
from dcam.data.images import decode
from dcam.data.sources import open_data
from dcam.data.splitting import sampled
from dcam.models.network import wrong_classes
from tests.support import read_csv, value


def mean_pcc(ours, theirs):
    pairs = zip(ours, theirs, strict=True)
    return np.mean([np.corrcoef(a.ravel(), b.ravel())[0, 1] if a.any() and b.any() else 0 for a, b in pairs])


def test_the_checks_equal_those_made_by_hand_from_the_saved_models(study):
    dataset = open_data("scenes")
    test = sampled(dataset.split("test"), 10)
    teacher, model = (dcam.load(study.folder / "models/seed0" / n) for n in ("regular", "debiased_mb_mt"))
    clean, blurred = ([simulated("blur").render(test[i], level) for i in range(10)] for level in (0, 32))
    wrong, result = wrong_classes(test.labels, 5)[:, 0], model.explain(blurred)
    shares = []
    for position, cam in enumerate(model.explain(blurred, test.labels[:, 0]).cams):
        mask = decode(test[position].mask)[..., 0] > 127
        cells = np.ix_(*(np.arange(side) * 5 // side for side in mask.shape))
        shares.append(cam[cells][mask].sum() / max(cam[cells].sum(), 1e-9))
    expected = {
        "pcc_wrong": mean_pcc(model.explain(blurred, wrong).cams, teacher.explain(clean, wrong).cams),
        "pcc_predicted": mean_pcc(result.cams, teacher.explain(clean).cams),
        "mask_share": np.mean(shares),
    }
    reported = {
        row["metric"]: float(row["value"])
        for row in read_csv(study.folder / "results_by_seed.csv")
        if (row["seed"], row["variant"], row["level"]) == ("0", "debiased_mb_mt", "32")
    }
    assert {metric: reported[metric] for metric in expected} == pytest.approx(expected, abs=5e-3)


def test_a_wrong_class_is_never_a_true_one():
    labels = np.random.default_rng(0).integers(0, 4, (200, 2))
    wrong = wrong_classes(labels, 4)
    assert not (wrong == labels).any() and set(wrong.ravel()) == {0, 1, 2, 3}


def test_a_debiased_map_changes_with_the_weights(trained):
    assert value(trained, "debiased_mb_deep", 120, "pcc") > 0.7
    assert value(trained, "debiased_mb_deep", 120, "pcc_random_tail") < 0.7
