import numpy as np
import pytest
from PIL import Image

import dcam
from dcam.data import images

Y, X = np.mgrid[:24, :32]
COLOUR = np.stack([X * 8, Y * 10, X + Y], axis=-1).astype(np.uint8)
GREY = np.repeat(COLOUR[..., :1], 3, axis=-1)


def turned(orientation, transpose):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return (
        Image.fromarray(COLOUR).transpose(transpose),
        {"format": "JPEG", "quality": 98, "exif": exif},
        COLOUR,
        8,
    )


SAVED = {
    "grey": (Image.fromarray(GREY[..., 0]), {"format": "PNG"}, GREY, 0),
    "rgba": (Image.fromarray(COLOUR).convert("RGBA"), {"format": "PNG"}, COLOUR, 0),
    "palette": (Image.fromarray(GREY).quantize(), {"format": "PNG", "transparency": b"\0\1"}, GREY, 0),
    "cmyk": (Image.fromarray(COLOUR).convert("CMYK"), {"format": "JPEG", "quality": 98}, COLOUR, 8),
    "16-bit png": (Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), {"format": "PNG"}, GREY, 0),
    "16-bit tiff": (Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), {"format": "TIFF"}, GREY, 0),
    "webp": (Image.fromarray(COLOUR), {"format": "WEBP", "lossless": True}, COLOUR, 0),
    "rotated": turned(6, Image.Transpose.ROTATE_90),
    "mirrored": turned(2, Image.Transpose.FLIP_LEFT_RIGHT),
}


@pytest.mark.parametrize("kind", SAVED)
def test_photos_as_people_save_them(kind, tmp_path):
    image, options, expected, tolerance = SAVED[kind]
    image.save(path := tmp_path / "mal nommé.JPG", **options)
    pixels = dcam.read_image(path)
    assert pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels.astype(int), expected, atol=tolerance)
    np.testing.assert_array_equal(images.decode(images.stored_form(path)), pixels)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_every_truncation_is_refused_by_name(kind, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 40, 3), np.uint8)).save(
        path := tmp_path / "x", kind
    )
    whole = path.read_bytes()
    for length in range(0, len(whole) - 40, 97):
        path.write_bytes(whole[:length])
        with pytest.raises(dcam.DcamError, match=str(path)):
            dcam.read_image(path)


@pytest.mark.parametrize("side", [9000, 20000])
def test_a_photo_past_the_limit_is_refused(side, tmp_path):
    (path := tmp_path / "huge.pbm").write_bytes(b"P4 %d %d " % (side, side))
    with pytest.raises(dcam.DcamError, match=r"huge.*80 megapixels"):
        dcam.read_image(path)


def test_a_large_photo_is_stored_smaller(tmp_path):
    Image.new("RGB", (3072, 1536), "teal").save(tmp_path / "large.jpg")
    assert images.decode(images.stored_form(tmp_path / "large.jpg")).shape == (512, 1024, 3)
