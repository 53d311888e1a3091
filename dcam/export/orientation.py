"""Turning a photo upright inside the served graph, by the rules that Pillow follows in `read_image`."""

from collections.abc import Callable

import tensorflow as tf

_ORIENTATION_TAG, _SHORT, _ENTRY_BYTES = 0x0112, 3, 12
# A PNG may keep its EXIF after the pixels, which at the size limit can fill this many chunks.
_MOST_BLOCKS = 2**14
_XMP_PATTERN = r'(?s).*?tiff:Orientation(?:="|>)([1-8]).*'
Block = Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]]
"""From a file and a block's offset to its kind, its content, the next offset, and whether it is the last."""


def upright_jpeg(pixels: tf.Tensor, data: tf.Tensor) -> tf.Tensor:
    marks = (b"\xff\xe1Exif\0\0", b"\xff\xe1http://ns.adobe.com/xap/1.0/\0")
    return _turned(pixels, _orientation(data, 2, _jpeg_segment, *marks))


def upright_png(pixels: tf.Tensor, data: tf.Tensor) -> tf.Tensor:
    return _turned(pixels, _orientation(data, 8, _png_chunk, b"eXIf", b"iTXtXML:com.adobe.xmp\0"))


def _turned(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def turn() -> tf.Tensor:
        swapped = tf.transpose(pixels, tf.where(orientation > 4, [1, 0, 2], [0, 1, 2]))
        mirrored = tf.reduce_any(orientation == tf.constant([[3, 4, 7, 8], [2, 3, 6, 7]], tf.int64), axis=1)
        return tf.ensure_shape(tf.reverse(swapped, tf.where(mirrored)[:, 0]), (None, None, 3))

    return tf.cond((orientation > 1) & (orientation <= 8), turn, lambda: pixels)


def _orientation(data: tf.Tensor, start: int, block: Block, exif_mark: bytes, xmp_mark: bytes) -> tf.Tensor:
    """That in the EXIF block or, failing that, in the XMP block. Below 1 if there is none."""

    def step(offset: tf.Tensor, _: tf.Tensor, *found: tf.Tensor) -> tuple[tf.Tensor, ...]:
        kind, content, following, is_last = block(data, offset)
        whole = kind + content
        firsts = [
            tf.where((old == "") & (_part(whole, 0, len(mark)) == mark), _part(whole, len(mark), -1), old)
            for old, mark in zip(found, (exif_mark, xmp_mark), strict=True)
        ]
        return following, is_last | (following >= tf.cast(tf.strings.length(data), tf.int64)), *firsts

    first = (tf.constant(start, tf.int64), tf.constant(False), tf.constant(""), tf.constant(""))
    *_, exif, xmp = tf.while_loop(
        lambda offset, is_done, *_: ~is_done, step, first, maximum_iterations=_MOST_BLOCKS
    )
    digit = tf.strings.regex_replace(xmp, _XMP_PATTERN, r"\1")
    from_xmp = tf.where(tf.strings.length(digit) == 1, _number(digit, 0, 1) - ord("0"), 0)
    from_exif = _from_exif(tf.where(_part(exif, 0, 4) == "Exif", _part(exif, 6, -1), exif))
    return tf.where(from_exif >= 0, from_exif, from_xmp)


def _from_exif(tiff: tf.Tensor) -> tf.Tensor:
    """EXIF is a small TIFF file: its byte order, and then the offset of a table of tags."""
    is_little = _part(tiff, 0, 2) == "II"
    table = _number(tiff, 4, 4, is_little)
    entries = table + 2 + _ENTRY_BYTES * tf.range(_number(tiff, table, 2, is_little))
    is_short = _number(tiff, entries + 2, 2, is_little) == _SHORT
    values = tf.where(is_short, *(_number(tiff, entries + 8, size, is_little) for size in (2, 4)))
    found = tf.boolean_mask(values, _number(tiff, entries, 2, is_little) == _ORIENTATION_TAG)
    return tf.reduce_max(tf.concat([found, [-1]], 0))


def _jpeg_segment(data: tf.Tensor, offset: tf.Tensor) -> tuple[tf.Tensor, ...]:
    marker, length = _part(data, offset, 2), _number(data, offset + 2, 2)
    is_padding = (marker == b"\xff\xff") | (_part(marker, 0, 1) != b"\xff")
    content = _part(data, offset + 4, tf.where(is_padding, tf.zeros_like(length), length - 2))
    following = offset + tf.where(is_padding, tf.ones_like(length), 2 + length)
    return marker, content, following, marker == b"\xff\xda"


def _png_chunk(data: tf.Tensor, offset: tf.Tensor) -> tuple[tf.Tensor, ...]:
    length, kind = _number(data, offset, 4), _part(data, offset + 4, 4)
    content = _part(data, offset + 8, tf.where(kind == "IDAT", tf.zeros_like(length), length))
    return kind, content, offset + 12 + length, kind == "IEND"


def _part(data: tf.Tensor, offset: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """Some bytes; all the rest for a length of -1. Past the end there are none, so damage is no error."""
    offset = tf.minimum(tf.cast(offset, tf.int64), tf.cast(tf.strings.length(data), tf.int64))
    return tf.strings.substr(data, offset, tf.zeros_like(offset) + tf.cast(length, tf.int64))


def _number(
    data: tf.Tensor, offset: tf.Tensor | int, size: int, is_little: tf.Tensor | bool = False
) -> tf.Tensor:
    """The unsigned number of `size` bytes at each offset."""
    digits = tf.cast(tf.io.decode_raw(_part(data, offset, size), tf.uint8, fixed_length=size), tf.int64)
    places = tf.constant([256**place for place in range(size)], tf.int64)
    return tf.reduce_sum(digits * tf.where(is_little, places, places[::-1]), axis=-1)
