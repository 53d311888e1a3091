import numpy as np
import pytest
import scipy.stats
import sklearn.linear_model
import sklearn.metrics

from dcam import metrics
from dcam.metrics.intervals import Bootstrap, Estimate
from dcam.tasks.classification import MultiLabel


@pytest.mark.parametrize("seed", range(8))
def test_pr_auc_is_scikit_learns_on_every_resample(seed):
    rng = np.random.default_rng(seed)
    truth = rng.random((40, 4)) < 0.4 if seed % 2 else np.eye(4, dtype=bool)[rng.integers(4, size=40)]
    scores = np.round(rng.random((40, 4)) + 0.3 * truth, 1)  # With many ties.
    samples = [np.arange(40), *rng.integers(40, size=(3, 40))]
    draws = np.stack([np.bincount(sample, minlength=40) for sample in samples]).astype(np.uint8)
    expected = [
        sklearn.metrics.average_precision_score(truth[s], scores[s], average="weighted") for s in samples
    ]
    np.testing.assert_allclose(metrics.pr_auc(scores, truth, draws), expected)


def test_accuracy_with_several_labels_is_the_jaccard_index_and_gives_nothing_for_silence():
    rng = np.random.default_rng(0)
    truth, scores = rng.random((60, 8)) < 0.15, rng.random((60, 8)) * 0.6
    expected = sklearn.metrics.jaccard_score(truth, scores > 0.5, average="samples", zero_division=1)
    assert MultiLabel().correct(scores, truth).mean() == pytest.approx(expected)
    np.testing.assert_array_equal(MultiLabel().correct(0 * scores, truth), ~truth.any(axis=1))


def test_pcc_and_partial_pcc_against_scipy_and_a_regression():
    rng = np.random.default_rng(0)
    prior = rng.random((4, 5))
    maps, references = rng.random((2, 6, 4, 5)) + prior

    def residual(cam):
        column = prior.reshape(-1, 1)
        return cam.ravel() - sklearn.linear_model.LinearRegression().fit(column, cam.ravel()).predict(column)

    for ours, prepare in (
        (metrics.pcc(maps, references), np.ravel),
        (metrics.partial_pcc(maps, references, prior), residual),
    ):
        pairs = zip(maps, references, strict=True)
        np.testing.assert_allclose(ours, [scipy.stats.pearsonr(prepare(a), prepare(b))[0] for a, b in pairs])
    assert not metrics.partial_pcc(prior.astype("float32"), references, prior.astype("float32")).any()
    assert not metrics.pcc(np.zeros((6, 4, 5)), references).any()


def test_r_squared_is_scikit_learns():
    levels = np.array([0.0, 8, 32])
    predicted = levels + np.random.default_rng(0).normal(1, 5, (20, 3))
    expected = sklearn.metrics.r2_score(np.tile(levels, 20), predicted.ravel())
    assert metrics.r_squared(predicted, levels, np.ones((1, 20)))[0] == pytest.approx(expected)


def test_photos_without_labels_are_left_out():
    per_photo = metrics.over_labels(
        np.array([[0.2, 0.4], [0.9, 7], [7, 7]]), np.array([[0, 1], [1, -1], [-1, -1]])
    )
    assert metrics.mean(per_photo, np.ones((1, 3)))[0] == pytest.approx((0.3 + 0.9) / 2)


def test_intervals_match_scipys_and_differences_are_paired():
    values = np.random.default_rng(0).normal(size=300)
    bootstrap = Bootstrap(300)
    first, second = (bootstrap.replicates(metrics.mean, v) for v in (values, values + 0.01))
    ours, theirs = Estimate.of(first), scipy.stats.bootstrap([values], np.mean, method="percentile", rng=0)
    np.testing.assert_allclose(
        [ours.value, ours.low, ours.high], [values.mean(), *theirs.confidence_interval], atol=0.015
    )
    assert Estimate.of(second - first).low == pytest.approx(0.01)


@pytest.mark.parametrize(("count", "is_even"), [(6, True), (12, False), (40, False)])
def test_intervals_cover_the_truth_on_grouped_data(count, is_even):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(count), 8 if is_even else rng.integers(2, 20, count))
    samples = rng.normal(size=(600, count))[:, groups] + rng.normal(size=(600, len(groups)))

    def coverage(bootstrap):
        estimates = (Estimate.of(bootstrap.replicates(metrics.mean, values)) for values in samples)
        return np.mean([each.low < 0 < each.high for each in estimates])

    assert 0.925 < coverage(Bootstrap(len(groups), groups)) < 0.975
    assert coverage(Bootstrap(len(groups))) < 0.8
