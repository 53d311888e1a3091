import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from dcam.graph.graph import Graph
from dcam.kernels.convolution import KeptKernels
from dcam.kernels.fusion import folded
from tests.support import randomise_batch_norms


def average(padding):
    return layers.AveragePooling2D(3, 1, padding)


@pytest.mark.parametrize(
    ("pooling", "side", "is_branch", "moved"),
    [
        (lambda: [average("same")], 1, True, 1),
        (lambda: [layers.ZeroPadding2D(1), average("valid")], 1, True, 2),
        (lambda: [average("same")], 1, False, 0),
        (lambda: [average("same")], 3, True, 0),
        (lambda: [layers.MaxPooling2D(3, 1, "same")], 1, True, 0),
    ],
)
def test_only_a_branchs_average_moves_behind_its_convolution_and_nothing_changes(
    pooling, side, is_branch, moved
):
    keras.utils.set_random_seed(0)
    x = start = keras.Input((8, 8, 256))
    convolution = layers.Conv2D(192, side, padding="same", bias_initializer="ones")
    for layer in (*pooling(), convolution, layers.BatchNormalization(), layers.ReLU()):
        x = layer(x)
    model = keras.Model(start, layers.Concatenate()([start, x]) if is_branch else x)
    randomise_batch_norms(model)
    plain, features = Graph.of(model), tf.random.normal((2, 8, 8, 256))
    graph = folded(plain, kept=(kept := KeptKernels()))
    kept.refresh()
    assert len(graph.steps) == len(plain.steps) - 1 - moved
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(features)
        ours, theirs = graph.run(features), model(features)
        losses = [tf.reduce_sum(tf.square(each)) for each in (ours, theirs)]
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    np.testing.assert_allclose(*(tape.gradient(loss, features) for loss in losses), atol=1e-3)
