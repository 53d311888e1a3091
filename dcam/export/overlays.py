"""Drawing a map over its photo inside the served graph, as `dcam.overlay` does."""

import tensorflow as tf

from dcam.cams.overlay import USUAL_STYLE
from dcam.data.feeding import BUILT_IN

MAX_SIDE = 1024


def overlay_png(pixels: tf.Tensor, cam: tf.Tensor, box: tf.Tensor) -> tf.Tensor:
    """A larger photo is shrunk first, which bounds the time and the size of the response."""
    sides = tf.cast(tf.shape(pixels)[:2], tf.float32)
    sides = tf.maximum(tf.round(sides * tf.minimum(MAX_SIDE / tf.reduce_max(sides), 1)), 1)
    size = tf.cast(sides, tf.int32)
    (start, end) = (box[:2] * sides, box[2:] * sides)
    smooth = tf.raw_ops.ScaleAndTranslate(
        images=cam[None, ..., None],
        size=size,
        scale=(end - start) / tf.cast(tf.shape(cam), tf.float32),
        translation=start,
        kernel_type="keyscubic",
    )
    levels = tf.cast(tf.round(255 * tf.clip_by_value(smooth[0, ..., 0], 0, 1)), tf.int32)
    heat = tf.gather(tf.cast(USUAL_STYLE.colours, tf.float32), levels)
    blend = BUILT_IN.resize(pixels, size) * (1 - USUAL_STYLE.opacity) + heat * USUAL_STYLE.opacity
    return tf.io.encode_png(tf.saturate_cast(tf.round(blend), tf.uint8), compression=3)
