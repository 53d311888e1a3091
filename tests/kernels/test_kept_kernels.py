import keras
import numpy as np
import pytest
import tensorflow as tf

from dcam.data.sources import open_data
from dcam.kernels.convolution import KeptKernels
from dcam.kernels.fusion import fused
from dcam.runs.jobs import trainers_for
from dcam.runs.model_choice import ModelChoice
from dcam.runs.train_plan import plan_training
from tests.support import randomise_batch_norms


def deep_blocks(x, count):
    """Convolutions that are deep enough for Winograd."""
    for _ in range(count):
        x = keras.layers.Conv2D(128, 3, padding="same")(x)
        x = keras.layers.ReLU()(keras.layers.BatchNormalization()(x))
    return x


def test_kept_kernels_follow_a_refresh_and_leave_the_learned_ones_their_gradients():
    keras.utils.set_random_seed(0)
    model = keras.Model(start := keras.Input((8, 8, 128)), deep_blocks(start, 2))
    learned, features = model.layers[2].gamma, tf.random.normal((2, 8, 8, 128))
    run = fused(model, kept=(kept := KeptKernels([learned])))
    randomise_batch_norms(model)
    assert not np.allclose(run(features), model(features), atol=0.1)
    kept.refresh()
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(learned.value)
        fast, plain = (tf.reduce_mean(tf.square(each(features))) for each in (run, model))
    assert float(fast) == pytest.approx(float(plain), rel=1e-4)
    np.testing.assert_allclose(tape.gradient(fast, learned), tape.gradient(plain, learned), atol=1e-5)


@pytest.mark.slow
def test_tests_and_steps_use_the_weights_that_the_network_holds_now(photos, tmp_path):
    keras.utils.set_random_seed(0)
    x = keras.layers.Conv2D(128, 4, 4)(keras.layers.Rescaling(1 / 64)(start := keras.Input((32, 32, 3))))
    pooled = keras.layers.GlobalAveragePooling2D()(deep_blocks(x, 3))
    keras.Model(start, keras.layers.Dense(3, "softmax")(pooled)).save(file := tmp_path / "wide.keras")
    dataset, flags = open_data(photos), {"epochs": 1, "learning_rate": 1e-12, "train_photos": 30}
    plan = plan_training(dataset, ModelChoice(model=file), flags, variant="debiased_sb_deep")
    trainer, (job,) = trainers_for(plan)[1], plan.jobs
    network, rows = trainer.network, [np.arange(len(plan.splits["validation"]))]
    examples = trainer.examples(job, "validation", 0, None)
    for gate in (0.0, 1.0):  # With the gate shut, the predictor leaves the adapters out.
        network.set_weights([weight * 1.2 for weight in network.get_weights()])
        trainer.student.front_end.gate.bias.assign([gate])
        for adapter in trainer.student.adapters.values():
            adapter.up.kernel.assign(np.full(adapter.up.kernel.shape, 0.05))
        batch, original = next(examples.batches(0, rows)), trainer.student.teacher
        ours, theirs = network.tail(batch.features), original.tail(batch.clean_features)
        expected = tf.nn.softmax(network.logits_and_cams(ours, batch.labels)[0])
        found = trainer.predict(examples.biased(0), False, "Test").probabilities
        np.testing.assert_allclose(found, expected, atol=1e-4)
        trainer.step.start_job(matches_features=True)
        terms, _ = trainer.step.run(batch, trainer.recipe.loss_weights(debiasing=True), None)
        assert terms["features"] == pytest.approx(
            np.mean((ours - theirs) ** 2) / np.mean(theirs**2), rel=1e-2
        )


def test_kept_16_bit_kernels_follow_a_refresh():
    keras.utils.set_random_seed(0)
    x = keras.layers.BatchNormalization()(keras.layers.Conv2D(4, 3)(start := keras.Input((6, 6, 4))))
    model, features = keras.Model(start, x), tf.random.normal((2, 6, 6, 4))
    run = fused(model, "mixed_bfloat16", kept := KeptKernels())
    kept.refresh()
    randomise_batch_norms(model)
    assert not np.allclose(run(features), model(features), atol=0.1)
    kept.refresh()
    np.testing.assert_allclose(run(features), model(features), atol=0.06)
