"""Score-CAM (Wang et al. 2020): a channel weighs as much as the picture scores when masked by it."""

import tensorflow as tf

from dcam.cams.context import Context, Method
from dcam.graph.grid_following import picture_grid
from dcam.layers.class_activation_map import weighted_sum


def score_cam(context: Context) -> tf.Tensor:
    """It runs the whole model once for each channel."""
    pictures = context.known[context.picture]
    frame = picture_grid(pictures.shape)
    (top, left, bottom, right), cells = context.layer.grid.box, context.activations.shape[1:3]
    # As in pytorch-grad-cam, the centres of the outer cells are stretched to the edges of the box.
    down = (tf.linspace(0.0, 1.0, frame.size[0]) - top) / (bottom - top) * (cells[0] - 1)
    across = (tf.linspace(0.0, 1.0, frame.size[1]) - left) / (right - left) * (cells[1] - 1)

    def masked(image: int, channels: tf.Tensor) -> tf.Tensor:
        maps = tf.gather(context.activations[image], channels, axis=-1)
        masks = tf.einsum("yh,hwk,xw->kyx", _bilinear(down, cells[0]), maps, _bilinear(across, cells[1]))
        masks -= tf.reduce_min(masks, axis=(1, 2), keepdims=True)
        masks = tf.math.divide_no_nan(masks, tf.reduce_max(masks, axis=(1, 2), keepdims=True))
        return tf.cast(pictures[image], tf.float32) * tf.expand_dims(masks, 1 if frame.channels_first else -1)

    weights = tf.nn.softmax(context.scores(context.picture, masked, at_once=16))
    return weighted_sum(context.activations, weights[:, None, None])


def _bilinear(places: tf.Tensor, cells: int) -> tf.Tensor:
    """The matrix that interpolates a row of cells at those places."""
    return tf.nn.relu(
        1 - tf.abs(tf.clip_by_value(places, 0, cells - 1)[:, None] - tf.range(cells, dtype=tf.float32))
    )


METHOD = Method(score_cam, takes_any_size=False)
