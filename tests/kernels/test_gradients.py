import numpy as np
import tensorflow as tf

from dcam.kernels.gradients import gradients_of


def test_gradients_are_a_tapes_but_no_sum_has_more_than_two_terms():
    used, unused = tf.Variable([0.5, -1.0, 2.0]), tf.Variable([1.0, 1.0])

    def loss():
        shared = tf.tanh(used)
        return tf.reduce_sum(tf.sin(shared) * tf.exp(shared) + tf.square(shared) * tf.cos(shared))

    with tf.GradientTape() as tape:
        value = loss()
    compiled = tf.function(lambda: gradients_of(loss(), [used, unused]), autograph=False)
    np.testing.assert_allclose(compiled()[0], tape.gradient(value, used), rtol=1e-6)
    assert compiled()[1].numpy().tolist() == [0, 0]
    operations = compiled.get_concrete_function().graph.get_operations()
    assert [len(each.inputs) for each in operations if each.type == "AddN"] == [2, 2, 2]
