import keras
import numpy as np
import pytest
import tensorflow as tf

from dcam import layers
from dcam.layers.taped_class_gradient import taped_gradient
from dcam.registries import GRADIENT_CAMS
from tests.support import taped_cam


def closed_form(activations, kernel, bias, one_hot, log_odds=True, dtype="float64"):
    logits = tf.reduce_mean(activations, axis=(1, 2)) @ kernel + bias
    gradient = layers.ClassGradient(log_odds, dtype=dtype)(activations, logits, tf.identity(kernel), one_hot)
    weights = layers.ChannelWeights(dtype=dtype)(activations, gradient)
    return layers.ClassActivationMap(dtype=dtype)(activations, weights)


def problem(seed, classes=4):
    rng = np.random.default_rng(seed)
    variables = [tf.Variable(rng.normal(size=shape)) for shape in ((3, 6), (6, classes), (classes,))]
    return (
        tf.constant(rng.normal(size=(5, 4, 3, 3))),
        variables,
        tf.constant(np.eye(classes)[rng.integers(classes, size=5)]),
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("score", ["softmax", "logit"])
def test_closed_form_equals_a_tape_in_value_and_weight_gradient(seed, score):
    inputs, variables, one_hot = problem(seed, classes=2 + seed)
    mixer, kernel, bias = variables
    target = np.random.default_rng(seed).random((5, 4, 3))

    def to_score(activations):
        logits = tf.reduce_mean(activations, axis=(1, 2)) @ kernel + bias
        return one_hot * (tf.nn.softmax(logits) if score == "softmax" else logits)

    def tail(x):
        return tf.nn.relu(tf.einsum("nhwi,ik->nhwk", x, mixer))

    with tf.GradientTape(persistent=True) as tape:
        ours = closed_form(tail(inputs), kernel, bias, one_hot, score == "softmax")
        plain = taped_cam(tail, to_score, inputs)
        losses = [tf.reduce_sum((cam - target) ** 2) for cam in (ours, plain)]
    np.testing.assert_allclose(ours, plain, atol=1e-11)
    mine, theirs = (tape.gradient(loss, variables, unconnected_gradients="zero") for loss in losses)
    assert np.abs(theirs[0]).max() > 1e-3 and np.abs(theirs[1]).max() > 1e-3
    for got, expected in zip(mine, theirs, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-9)


def test_the_taped_layer_has_the_closed_forms_weight_gradient():
    inputs, (mixer, kernel, bias), one_hot = problem(0)
    with tf.GradientTape(persistent=True) as tape:
        activations = tf.nn.relu(tf.einsum("nhwi,ik->nhwk", inputs, mixer))
        _, gradient = taped_gradient(
            lambda a: tf.reduce_mean(a, (1, 2)) @ kernel + bias, activations, one_hot, True
        )
        weights = layers.ChannelWeights(dtype="float64")(activations, gradient)
        taped = layers.ClassActivationMap(dtype="float64")(activations, weights)
        closed = closed_form(activations, kernel, bias, one_hot)
    for variable in (mixer, kernel, bias):
        np.testing.assert_allclose(
            tape.gradient(taped, variable), tape.gradient(closed, variable), atol=1e-10
        )


def test_a_map_does_not_depend_on_its_batch_and_zeros_mean_the_predicted_class():
    inputs, (mixer, kernel, bias), _ = problem(1)
    activations = tf.nn.relu(tf.einsum("nhwi,ik->nhwk", inputs, mixer))
    predicted = np.eye(4)[np.argmax(tf.reduce_mean(activations, (1, 2)) @ kernel + bias, axis=1)]
    together = closed_form(activations, kernel, bias, tf.zeros((5, 4), tf.float64))
    alone = [
        closed_form(activations[i : i + 1], kernel, bias, tf.constant(predicted[i : i + 1]))[0]
        for i in range(5)
    ]
    np.testing.assert_allclose(together, alone, atol=1e-12)


@pytest.mark.parametrize("method", GRADIENT_CAMS)
def test_an_empty_map_stays_empty_with_a_finite_gradient(method):
    activations, gradient = tf.Variable(tf.zeros((1, 2, 2, 3))), tf.Variable(-tf.ones((1, 2, 2, 3)))
    with tf.GradientTape() as tape:
        cam = layers.ClassActivationMap()(activations, layers.ChannelWeights(method)(activations, gradient))
        loss = tf.reduce_sum((cam - 1) ** 2)
    assert not np.any(cam)
    assert np.isfinite(tape.gradient(loss, [activations, gradient], unconnected_gradients="zero")).all()


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("gradcam", [0.5]),
        ("gradcam++", [2 * 4 / (2 * 4 + 8 * 4)]),
        ("xgradcam", [(1 * 2 - 3 * 1) / 4]),
        ("hirescam", [2, -1]),
        ("layercam", [2, 0]),
    ],
)
def test_weights_by_hand(method, expected):
    activations, gradient = (tf.reshape(values, (1, 1, 2, 1)) for values in ([1.0, 3.0], [2.0, -1.0]))
    np.testing.assert_allclose(
        np.ravel(layers.ChannelWeights(method)(activations, gradient)), expected, rtol=1e-6
    )


@pytest.mark.parametrize(
    "layer", [layers.ClassGradient(False), layers.ChannelWeights("layercam"), layers.ClassActivationMap()]
)
def test_the_three_layers_are_weightless_and_serialisable(layer):
    again = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer), safe_mode=True)
    assert type(again) is type(layer) and again.get_config() == layer.get_config()
    assert not again.trainable and not again.weights
