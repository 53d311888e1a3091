"""Eigen-CAM (Muhammad and Yeasin 2020): the activations' first principal component, whatever the class."""

import tensorflow as tf

from dcam.cams.context import Context, Method


def eigen_cam(context: Context) -> tf.Tensor:
    _, rows, columns, channels = context.activations.shape
    cells = tf.reshape(context.activations, (-1, rows * columns, channels))
    values, left, _ = tf.linalg.svd(cells - tf.reduce_mean(cells, axis=1, keepdims=True))
    component = left[..., 0] * values[:, :1]
    # A component's sign is arbitrary. The one chosen is high where the activations are strong.
    agreement = tf.reduce_sum(component * tf.norm(cells, axis=2), axis=1, keepdims=True)
    return tf.reshape(tf.where(agreement < 0, -component, component), (-1, rows, columns))


METHOD = Method(eigen_cam, needs_head=False, takes_any_size=False)
