"""Decoding inside the served graph, with the size checked first."""

import tensorflow as tf

from dcam.data.feeding import Feeding
from dcam.data.images import JPEG_END, JPEG_FILLER, MAX_SIDE
from dcam.data.transparency import NEARLY_WHITE
from dcam.data.value_range import AUTO, DEPTHS, FULL, OUTLYING_SHARE, bounds
from dcam.export.orientation import upright_jpeg, upright_png

MAX_BYTES = 64 * 2**20
MAX_IMAGES = 256


def require(condition: tf.Tensor, message: str, value: tf.Tensor) -> tf.Tensor:
    """`value`, once `condition` holds. Otherwise the request fails with the message."""
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=[message])]):
        return tf.identity(value)


def within_limits(images: tf.Tensor) -> tf.Tensor:
    count = tf.shape(images)[0]
    return require((count > 0) & (count <= MAX_IMAGES), f"a request takes 1 to {MAX_IMAGES} images", images)


def within_pixels(sides: tf.Tensor, max_pixels: int, value: tf.Tensor) -> tf.Tensor:
    pixels = tf.reduce_prod(tf.cast(sides, tf.float64))
    message = f"an image is empty, or larger than the limit of {max_pixels / 1e6:g} megapixels"
    message += f" or {MAX_SIDE:,} pixels a side"
    return require((pixels > 0) & (pixels <= max_pixels) & (tf.reduce_max(sides) <= MAX_SIDE), message, value)


def decode_photo(data: tf.Tensor, max_pixels: int, feeding: Feeding) -> tf.Tensor:
    """A JPEG or PNG as upright uint8 RGB. Other formats can hide many frames."""

    def jpeg(data: tf.Tensor) -> tf.Tensor:
        data = within_pixels(tf.io.extract_jpeg_shape(data)[:2], max_pixels, data)
        is_ended = tf.strings.substr(data, -2, 2) == JPEG_END
        return upright_jpeg(
            tf.cond(is_ended, lambda: _jpeg_pixels(data), lambda: _without_end_marker(data)), data
        )

    def png(data: tf.Tensor) -> tf.Tensor:
        # The signature, and the start of the header chunk, which the width and height follow.
        is_png = tf.strings.substr(data, 0, 16) == b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
        data = require(is_png, "image_bytes must be JPEG or PNG", data)
        sides = tf.io.decode_raw(tf.strings.substr(data, 16, 8), tf.int32, little_endian=False)
        data = within_pixels(tf.maximum(sides, 0), max_pixels, data)
        is_wide = tf.strings.substr(data, 24, 1) == b"\x10"
        rgba = tf.cond(
            is_wide, lambda: _to_8_bits(data, feeding.value_range), lambda: tf.io.decode_png(data, channels=4)
        )
        return upright_png(_flattened(rgba, feeding.transparency), data)

    data = require(tf.strings.length(data) <= MAX_BYTES, f"an image is over {MAX_BYTES >> 20} MB", data)
    return tf.cond(tf.strings.substr(data, 0, 3) == b"\xff\xd8\xff", lambda: jpeg(data), lambda: png(data))


def _jpeg_pixels(data: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE")  # As Pillow decodes.


def _without_end_marker(data: tf.Tensor) -> tf.Tensor:
    """As in `dcam.data.images`: a JPEG is whole if what is appended to it makes no difference."""
    has_half = tf.strings.substr(data, -1, 1) == JPEG_END[:1]
    data = tf.strings.substr(data, 0, tf.strings.length(data) - tf.cast(has_half, tf.int32))
    first, second = (_jpeg_pixels(data + filler + JPEG_END) for filler in (b"", JPEG_FILLER))
    return require(tf.reduce_all(first == second), "a JPEG is cut short", first)


def _to_8_bits(data: tf.Tensor, value_range: str) -> tf.Tensor:
    """A 16-bit PNG as 8-bit RGBA. One photo cannot show a camera's depth, unless it uses all 16 bits."""
    colours, alpha = tf.split(tf.cast(tf.io.decode_png(data, 4, tf.uint16), tf.int32), [3, 1], axis=2)
    if value_range == AUTO:
        is_high = tf.cast(tf.reduce_max(colours, axis=2) >= 2 ** DEPTHS[-2], tf.float64)
        is_full = (tf.reduce_sum(is_high) > 1) & (tf.reduce_mean(is_high) > OUTLYING_SHARE)
        colours = require(is_full, "a 16-bit PNG's range is unknown; export with --value_range", colours)
    low, high = bounds(FULL if value_range == AUTO else value_range)
    colours = tf.clip_by_value((colours - low) * 256 // (high - low + 1), 0, 255)
    return tf.cast(tf.concat([colours, alpha // 256], axis=2), tf.uint8)


def _flattened(rgba: tf.Tensor, transparency: str) -> tf.Tensor:
    """RGB, by the rule of `transparency.flattened`."""
    if transparency == "ignore":
        return rgba[..., :3]

    def blend() -> tf.Tensor:
        colours, alpha = tf.split(tf.cast(rgba, tf.float32), [3, 1], axis=2)
        is_light = tf.reduce_mean(colours * alpha) > NEARLY_WHITE * tf.reduce_mean(alpha)
        background = {"white": 255.0, "black": 0.0}.get(transparency, tf.where(is_light, 0.0, 255.0))
        blended = colours * alpha + background * (255 - alpha)
        return tf.cast(tf.round(blended / 255), tf.uint8)

    return tf.cond(tf.reduce_min(rgba[..., 3]) == 255, lambda: rgba[..., :3], blend)
