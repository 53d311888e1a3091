import dataclasses
import types

import numpy as np
import pytest
import scipy.stats
import sklearn.utils
import tensorflow as tf
from dcam.experiments.study.plan import plan_study
from dcam.experiments.study1 import STUDY

from dcam.features.sources import FeatureSources
from dcam.models.predictions import Predictions
from dcam.recipes.matching.terms import correlation_loss
from dcam.runs.jobs import trainers_for
from dcam.tasks import TASKS
from dcam.training.batches import cam_weights
from dcam.training.method import cam_loss
from dcam.training.variants import VARIANTS, Job, jobs_for


@pytest.fixture(scope="module")
def rig(photos):
    plan = plan_study(STUDY, data=photos, backbone="tiny", weights="none", preset="smoke", train_photos=30)
    network, trainer = plan.model.network, trainers_for(plan)[0]
    start, rng = network.get_weights(), np.random.default_rng(0)
    targets = {
        split: Predictions(None, rng.random((len(some), 1, 5, 5), np.float32))
        for split, some in plan.splits.items()
    }

    def fit(name, cache=True, checkpoint=None):
        settings = dataclasses.replace(plan.settings, cache=cache)
        trainer.features = FeatureSources(network.trunk, plan.splits, plan.bias, settings)
        network.set_weights(start)
        state = trainer.fit(Job((VARIANTS[name],), None), 0, targets, checkpoint=checkpoint)
        return np.concatenate([array.ravel() for array in network.get_weights()]), state

    return types.SimpleNamespace(fit=fit, trainer=trainer, network=network, start=start)


def test_cached_and_live_training_give_the_same_weights(rig):
    cached, live = (rig.fit("debiased_mb_mt", cache)[0] for cache in (True, False))
    moved = np.linalg.norm(live - np.concatenate([array.ravel() for array in rig.start]))
    assert 0 < np.linalg.norm(cached - live) < 0.02 * moved


def test_a_single_task_cam_term_has_no_gradient_and_nothing_is_traced_again(rig):
    finetuned = rig.fit("finetuned_sb_st")
    traces = rig.trainer.step._compiled.experimental_get_tracing_count()
    single, multi = rig.fit("debiased_sb_st"), rig.fit("debiased_sb_mt")
    np.testing.assert_array_equal(finetuned[0], single[0])
    assert multi[1].history[-1]["train_cam"] < single[1].history[-1]["train_cam"]
    assert rig.trainer.step._compiled.experimental_get_tracing_count() == traces


def test_a_finished_jobs_checkpoint_holds_only_its_kept_weights_and_gives_them_back(rig, tmp_path):
    file, name = tmp_path / "checkpoint.npz", "debiased_sb_mt"
    first, again = (rig.fit(name, checkpoint=file)[1] for _ in range(2))
    assert again.history == first.history
    np.testing.assert_equal(again.kept, first.kept)
    with np.load(file) as saved:
        assert {key.partition("/")[0] for key in saved} == {"history", "midway", name}


def test_the_papers_recipe_leaves_batch_norms_frozen(rig):
    rig.fit("debiased_sb_mt")
    for variable, before in zip(rig.network.variables(), rig.start, strict=True):
        assert np.array_equal(variable, before) == ("batch_normalization" in variable.path)


def test_each_variant_keeps_its_own_best_epoch_until_its_patience_ends(rig):
    labels, cams = [3, 1, *[2] * 6, 0], [0.2, 0.2, 0.1, *[0.2] * 6]
    history = [
        {"validation_label": a, "validation_cam": b, "validation_level": 0}
        for a, b in zip(labels, cams, strict=True)
    ]
    assert rig.trainer.best_epoch(VARIANTS["finetuned_sb_st"], history) == 1
    assert rig.trainer.best_epoch(VARIANTS["debiased_sb_st"], history) == 2


def test_only_the_single_bias_single_task_pair_shares_a_run():
    jobs = jobs_for(VARIANTS, [16.0, 32.0])
    shared = [
        (job.level, *(variant.name for variant in job.variants)) for job in jobs if len(job.variants) > 1
    ]
    assert len(jobs) == 13 and shared == [(level, "finetuned_sb_st", "debiased_sb_st") for level in (16, 32)]


def test_class_weights_and_the_multi_label_cam_loss():
    labels = np.array([0, 0, 0, 2, 1, 1])
    expected = sklearn.utils.compute_sample_weight("balanced", labels)
    np.testing.assert_allclose(TASKS["single_label"].class_weights(labels[:, None]), expected, rtol=1e-6)
    cams = tf.reshape([1.0, 3.0, 2.0, 9.0, 9.0, 9.0], (3, 2, 1, 1))
    weights = cam_weights(np.array([[0, 1], [1, -1], [-1, -1]]))
    batch = types.SimpleNamespace(unbiased_cams=0 * cams, cam_weights=weights)
    assert float(cam_loss(batch, types.SimpleNamespace(cams=cams), None)) == ((1 + 9) / 2 + 4) / 2


def test_the_correlation_loss_is_one_minus_scipys_and_an_empty_map_has_a_finite_gradient():
    ours, theirs = np.random.default_rng(0).random((2, 3, 1, 4, 5), np.float32)
    correlations = scipy.stats.pearsonr(ours.reshape(3, -1), (ours + theirs).reshape(3, -1), axis=1)[0]
    batch = types.SimpleNamespace(unbiased_cams=ours + theirs, cam_weights=cam_weights(np.zeros((3, 1))))
    cams = tf.constant(ours * np.float32([1, 1, 0])[:, None, None, None])
    with tf.GradientTape() as tape:
        tape.watch(cams)
        loss = correlation_loss(batch, types.SimpleNamespace(cams=cams), None)
    assert float(loss) == pytest.approx(1 - correlations[:2].sum() / 3, abs=2e-3)
    assert np.isfinite(tape.gradient(loss, cams)).all()
