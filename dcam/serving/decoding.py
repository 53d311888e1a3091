"""Decoding inside the served graph, with the size checked first."""

import tensorflow as tf

from dcam.data.resizing import resize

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
    return require((pixels > 0) & (pixels <= max_pixels), message, value)


def decode_batch(encoded: tf.Tensor, size: tuple[int, int], max_pixels: int) -> tf.Tensor:
    """JPEGs and PNGs of any sizes, as one float32 batch. Other formats can hide many frames."""

    def jpeg(data: tf.Tensor) -> tf.Tensor:
        data = within_pixels(tf.io.extract_jpeg_shape(data)[:2], max_pixels, data)
        return tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE")  # As Pillow decodes.

    def png(data: tf.Tensor) -> tf.Tensor:
        # The signature, and the start of the header chunk, which the width and height follow.
        is_png = tf.strings.substr(data, 0, 16) == b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
        data = require(is_png, "image_bytes must be JPEG or PNG", data)
        sides = tf.io.decode_raw(tf.strings.substr(data, 16, 8), tf.int32, little_endian=False)
        return tf.io.decode_png(within_pixels(tf.maximum(sides, 0), max_pixels, data), channels=3)

    def decode(data: tf.Tensor) -> tf.Tensor:
        data = require(tf.strings.length(data) <= MAX_BYTES, f"an image is over {MAX_BYTES >> 20} MB", data)
        is_jpeg = tf.strings.substr(data, 0, 3) == b"\xff\xd8\xff"
        return resize(tf.cond(is_jpeg, lambda: jpeg(data), lambda: png(data)), size)

    spec = tf.TensorSpec((*size, 3), tf.float32)
    return tf.map_fn(decode, within_limits(encoded), fn_output_signature=spec, parallel_iterations=4)
