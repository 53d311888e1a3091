import keras
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from dcam.training.linear_probe import PENALTY, logistic_regression
from tests.support import value


@pytest.mark.parametrize("activation", ["softmax", "sigmoid"])
def test_the_probe_is_scikit_learns_logistic_regression(activation):
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(3, size=200), rng.uniform(0.5, 2, 200)
    features = np.float32(50 * (rng.normal(size=(200, 8)) + np.eye(3, 8)[labels] + 4))
    function = keras.activations.get(activation)
    kernel, bias = logistic_regression(features, np.eye(3, dtype=bool)[labels], weights, activation)
    features = np.float64(features)
    variance = np.cov(features.T, aweights=weights, bias=True).trace()
    oracle = LogisticRegression(C=1 / (PENALTY * variance * weights.sum()), tol=1e-10, solver="newton-cg")
    ours = np.asarray(function(np.float32(features @ kernel + bias)))
    if activation == "sigmoid":
        labels, ours = labels == 0, np.c_[1 - ours[:, 0], ours[:, 0]]
    np.testing.assert_allclose(ours, oracle.fit(features, labels, weights).predict_proba(features), atol=5e-3)


@pytest.mark.slow
def test_a_teacher_that_barely_trains_is_as_good_as_its_probe(cli, photos, tmp_path):
    flags = ["--backbone=tiny", "--weights=none", "--epochs=1", "--levels=32", "--variants=finetuned_sb_st"]
    flags += [f"--data={photos}", f"--out={tmp_path}", "--learning_rate=1", "--teacher_learning_rate=1e-9"]
    cli("study1", *flags, "--linear_probe", "--recipe=paper")
    assert value(tmp_path, "regular", 0, "accuracy") > 0.9  # Chance is a third.
