import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import dcam
from dcam.data.sources import open_data
from dcam.graph.blocks import block_ends
from dcam.graph.graph import Graph
from dcam.io.files import write_arrays
from dcam.recipes.full import FullSettings
from dcam.recipes.full.recipe import FullRecipe
from dcam.recipes.matching.muon import Muon, orthogonalised
from dcam.registries import BACKBONES
from dcam.runs.jobs import trainers_for
from dcam.runs.model_choice import ModelChoice
from dcam.runs.train_plan import plan_training
from dcam.settings import TeacherSettings
from dcam.training import loop
from dcam.training.variants import VARIANTS, Job
from tests.support import TINY_STUDY, randomise_batch_norms, read_csv, value

TINY = ModelChoice(backbone="tiny", weights="none")
DEEP_STUDY = [*TINY_STUDY, "--variants=debiased_mb_mt,finetuned_mb_deep,debiased_mb_deep"]


def plan_for(photos, recipe=None, **changes):
    return plan_training(open_data(photos), TINY, changes, recipe=recipe)


@pytest.mark.parametrize("shape", [(40, 6), (6, 40), (9, 1)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_their_values(shape):
    left, values, right = np.linalg.svd(np.random.default_rng(0).normal(size=shape), full_matrices=False)
    matrix = 1e-5 * left * np.geomspace(1, 0.01, len(values)) @ right
    result = left.T @ orthogonalised(tf.constant(matrix, tf.float32)).numpy() @ right.T
    np.testing.assert_allclose(result, np.diag(np.diag(result)), atol=1e-3)
    assert np.diag(result).min() > 0.65 and np.diag(result).max() < 1.25


@pytest.mark.parametrize("scale", [0.01, 10])
def test_a_kernel_moves_downhill_by_a_share_of_its_size_or_not_at_all(scale):
    start, gradient = np.random.default_rng(0).normal(size=(2, 3, 3, 4, 5)).astype(np.float32)
    kernel, optimizer = keras.Variable(scale * start), Muon(1e-3)
    optimizer.apply([tf.zeros_like(gradient)], [kernel])
    np.testing.assert_array_equal(kernel.numpy(), scale * start)
    optimizer.apply([tf.constant(gradient)], [kernel])
    step = kernel.numpy() / scale - start
    assert np.linalg.norm(step) / np.linalg.norm(start) == pytest.approx(5e-3, rel=1e-3)
    assert (step * gradient).sum() < 0


@pytest.mark.parametrize(("share", "convolutions"), [(0, 2), (0.7, 3), (1, 3)])
def test_deepening_moves_the_cut_but_not_the_function(photos, share, convolutions):
    network = TINY.spec(open_data(photos), TeacherSettings()).network
    randomise_batch_norms(network.trunk)
    deep = FullRecipe(FullSettings(retrained_share=share)).student(network, None).network
    batch = np.random.default_rng(0).uniform(0, 255, (2, 40, 40, 3))
    assert sum(weight.ndim == 4 for weight in deep.tail.weights) == convolutions
    np.testing.assert_allclose(deep.tail(deep.trunk(batch)), network.tail(network.trunk(batch)), atol=1e-5)
    assert not {*map(id, deep.tail.weights)} & {*map(id, network.trunk.weights)}
    assert network.multiplications == 9 * 12 * (10 * 10 * 3 + 2 * 5 * 5 * 12)


def test_blocks_end_where_resnet18s_do():
    ends = block_ends(Graph.of(BACKBONES["resnet18"].build(64, False)))
    assert ends[0].shape == (None, 16, 16, 64)  # The stem, after its pooling.
    assert [end.name for end in ends[1:]] == [f"layer{s}.{b}.out" for s in (1, 2, 3, 4) for b in (0, 1)]


def test_the_feature_loss_is_that_of_the_starting_weights_on_the_clean_photos(photos):
    plan = plan_for(photos, "full", epochs=1, learning_rate=1e-12)
    trainer, job = trainers_for(plan)[1], Job((VARIANTS["debiased_sb_deep"],), 32)
    network = trainer.network
    ends = [
        layer._inbound_nodes[-1].outputs[0]
        for layer in network.tail.layers
        if isinstance(layer, keras.layers.ReLU)
    ]
    blocks, everything = keras.Model(network.tail.input, ends), [np.arange(len(plan.splits["validation"]))]
    for _ in range(2):  # The second starts from other weights, as a study's next seed does.
        network.set_weights([weight * 1.2 for weight in network.get_weights()])
        ours, theirs = (
            blocks(next(trainer.features.source("validation", x).features(everything))) for x in (32, 0)
        )
        expected = np.mean([np.mean((a - b) ** 2) / np.mean(b**2) for a, b in zip(ours, theirs, strict=True)])
        assert trainer.fit(job, 0).history[0]["validation_features"] == pytest.approx(expected, rel=1e-3)


def test_each_epoch_has_fresh_levels_and_some_clean_photos(photos):
    plan = plan_for(photos, clean_share=0.5)
    data = trainers_for(plan)[1].examples(Job((VARIANTS["debiased_mb_deep"],), None), "train", 0, None)
    first, again, second = (data.biased(epoch).view.levels for epoch in (0, 0, 1))
    assert (first == again).all() and (first != second).mean() > 0.5 and 0.3 < (first == 0).mean() < 0.7


def test_a_large_model_gets_the_deep_recipe_too(photos):
    plan = plan_training(open_data(photos), ModelChoice(backbone="vgg16", weights="none", image_size=32), {})
    assert plan.variants == ("debiased_mb_deep",)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_deep_study_leaves_the_papers_variants_alone_and_resumes(cli, study, tmp_path, monkeypatch):
    cli(*DEEP_STUDY, f"--out={tmp_path}/whole")
    rows = read_csv(tmp_path / "whole" / "results_by_seed.csv")
    paper = [row for row in rows if not row["variant"].endswith("_deep")]
    assert paper and all(row in read_csv(study.folder / "results_by_seed.csv") for row in paper)
    differences = read_csv(tmp_path / "whole" / "differences.csv")
    baselines = {row["baseline"] for row in differences if row["variant"] == "debiased_mb_deep"}
    assert baselines == {"finetuned_mb_deep", "debiased_mb_mt", "regular", "mean_cam", "centre"}
    models = tmp_path / "whole" / "models" / "seed0"
    first = [
        next(w for w in dcam.load(models / name).keras_model.get_weights() if w.shape == (3, 3, 3, 12))
        for name in ("regular", "debiased_mb_mt", "debiased_mb_deep")
    ]
    assert np.array_equal(first[0], first[1]) and np.array_equal(first[0], first[2])

    def save_and_stop(path, arrays):
        write_arrays(path, arrays)
        if path.name.startswith("debiased_mb_deep"):
            raise InterruptedError

    with monkeypatch.context() as patch:
        patch.setattr(loop, "write_arrays", save_and_stop)
        with pytest.raises(AssertionError):
            cli(*DEEP_STUDY, f"--out={tmp_path}/cut")
    assert "debiased_mb_deep: resuming" in cli(*DEEP_STUDY, f"--out={tmp_path}/cut").err
    assert read_csv(tmp_path / "cut" / "results_by_seed.csv") == rows


def test_the_teachers_features_are_learned(trained):
    epochs = json.loads((trained / "history" / "seed0" / "debiased_mb_deep.json").read_text())["epochs"]
    assert epochs[-1]["train_features"] < epochs[0]["train_features"]


@pytest.mark.slow
def test_a_mixture_with_an_own_function_is_trained_and_then_tested_on_unseen_biases(
    cli, photos, teacher, tmp_path
):
    def wash(image, level):
        return image + level * (image.mean(axis=2, keepdims=True) - image)

    levels = {"blur": [100], "wash": [0.7]}
    model = dcam.debias(teacher, photos, ["blur", wash], levels=levels, preset="smoke", out=tmp_path / "run")
    guesses = model.explain([dcam.read_image(photos / "red" / "00.png")]).bias_levels
    assert guesses.shape == (1, 2) and (guesses <= [100, 0.7]).all()
    cli("explain", f"--model={tmp_path}/run", f"--out={tmp_path}/maps", photos / "red" / "00.png")
    command = ["evaluate", f"--model={tmp_path}/run", f"--data={photos}", f"--out={tmp_path}/out"]
    cli(*command, "--bias=fog,blur", "--levels=fog=1,2")
    rows = [r for r in read_csv(tmp_path / "out" / "results.csv") if r["variant"] == "debiased_mb_deep"]
    cells = {(row["bias"], row["level"]) for row in rows if row["metric"] == "pcc"}
    assert cells == {("fog", "0"), ("fog", "1"), ("fog", "2"), ("blur", "0"), ("blur", "100")}
    assert {row["bias"] for row in rows if row["metric"] == "bias_r2"} == {"blur"}


def test_a_plain_classifier_is_evaluated_as_the_teacher_was(cli, trained, photos, teacher, tmp_path):
    flags = ["--levels=120", "--split=test"]
    cli("evaluate", f"--model={teacher}", f"--data={photos}", f"--out={tmp_path}", *flags)
    for metric in ("pcc", "pcc_wrong", "accuracy"):
        expected = value(trained, "regular", 120, metric)
        assert value(tmp_path, "regular", 120, metric) == pytest.approx(expected, abs=2e-3)


def test_contradictions_are_named(refusal, photos, teacher, tmp_path):
    command = ["train", f"--data={photos}", f"--model={teacher}", f"--out={tmp_path}/out"]
    assert "use the deep or full recipe" in refusal(*command, "--recipe=paper", "--feature_weight=1")
    assert "level_units does nothing for the deep recipe" in refusal(*command, "--level_units=8")
    assert "your model is the teacher" in refusal(*command, "--linear_probe")
    assert "have no captions" in refusal(*command, "--beam_size=2")
    assert "--recipe=full" in refusal(*command, "--adapter_cost=0")
    assert "retrained_share" in refusal(*command, "--recipe=deep", "--cut_layer=first")
    assert "not a variant of the paper recipe" in refusal(
        *command, "--recipe=paper", "--variant=debiased_sb_deep"
    )
    assert "unknown recipe" in refusal(*command, "--recipe=wide")
