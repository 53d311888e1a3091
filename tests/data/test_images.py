import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import dcam
from dcam.data import images
from dcam.data.feeding import BUILT_IN
from dcam.data.working_copies import working_copy

Y, X = np.mgrid[:24, :32]
COLOUR = np.stack([X * 8, Y * 10, X + Y], axis=-1).astype(np.uint8)
GREY = np.repeat(COLOUR[..., :1], 3, axis=-1)
XMP = PngImagePlugin.PngInfo()
XMP.add_itxt("XML:com.adobe.xmp", " " * 2**21, zip=True)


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
    "palette": (Image.fromarray(GREY).quantize(), {"format": "PNG", "transparency": b"\xff"}, GREY, 0),
    "cmyk": (Image.fromarray(COLOUR).convert("CMYK"), {"format": "JPEG", "quality": 98}, COLOUR, 8),
    "16-bit png": (Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), {"format": "PNG"}, GREY, 0),
    "16-bit tiff": (Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), {"format": "TIFF"}, GREY, 0),
    "webp": (Image.fromarray(COLOUR), {"format": "WEBP", "lossless": True}, COLOUR, 0),
    "heic": (Image.fromarray(COLOUR), {"format": "HEIF", "quality": -1, "chroma": 444}, COLOUR, 2),
    "2 MB of XMP": (Image.fromarray(COLOUR), {"format": "PNG", "pnginfo": XMP}, COLOUR, 0),
    "8 bits in 32": (Image.fromarray(GREY[..., 0].astype(np.int32)), {"format": "TIFF"}, GREY, 0),
    "10 bits in 16": (Image.fromarray(GREY[..., 0].astype(np.uint16) * 4), {"format": "PNG"}, GREY, 0),
    "12 bits in 16": (Image.fromarray(GREY[..., 0].astype(np.uint16) * 16), {"format": "TIFF"}, GREY, 0),
    "rotated": turned(6, Image.Transpose.ROTATE_90),
    "mirrored": turned(2, Image.Transpose.FLIP_LEFT_RIGHT),
}


def through_a_dataset(path):
    return images.decode(working_copy(images.stored_form(path)[0], BUILT_IN, (8, 8)))


@pytest.mark.filterwarnings("ignore:16-bit photos")
@pytest.mark.parametrize("kind", SAVED)
def test_photos_as_people_save_them(kind, tmp_path):
    image, options, expected, tolerance = SAVED[kind]
    image.save(path := tmp_path / "mal nommé.JPG", **options)
    pixels = dcam.read_image(path)
    assert pixels.dtype == np.uint8
    np.testing.assert_allclose(pixels.astype(int), expected, atol=tolerance)
    np.testing.assert_array_equal(through_a_dataset(path), pixels)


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


def test_a_long_strip_is_refused(tmp_path):
    Image.new("L", (4_000_000, 1)).save(tmp_path / "strip.png")
    with pytest.raises(dcam.DcamError, match="65,535 pixels a side"):
        dcam.read_image(tmp_path / "strip.png")


def test_a_large_photo_is_stored_whole_and_worked_on_smaller(tmp_path):
    Image.new("RGB", (3072, 1536), "teal").save(path := tmp_path / "large.jpg")
    assert images.stored_form(path) == (path.read_bytes(), 2)
    assert through_a_dataset(path).shape == (512, 1024, 3)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_12_bits_of_colour_in_a_16_bit_file(suffix, tmp_path):
    cv2.imwrite(str(path := tmp_path / f"x{suffix}"), COLOUR[..., ::-1].astype(np.uint16) * 16)
    with pytest.warns(UserWarning, match="value_range=0,4095"):
        np.testing.assert_array_equal(dcam.read_image(path), COLOUR)
        np.testing.assert_array_equal(through_a_dataset(path), COLOUR)


def test_signed_values_are_refused(tmp_path):
    Image.fromarray(X.astype(np.int32) - 9).save(path := tmp_path / "x.tif")
    with pytest.raises(dcam.DcamError, match="outside 0 to 65,535"):
        dcam.read_image(path)


@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (255, 0)])
def test_ink_on_a_transparent_sheet_stays_visible(ink, paper, tmp_path):
    Image.fromarray(np.uint8(np.dstack([np.full(X.shape, ink), (X > 9) * 255]))).save(tmp_path / "x.png")
    np.testing.assert_array_equal(dcam.read_image(tmp_path / "x.png")[..., 0], np.where(X > 9, ink, paper))


def test_a_cut_out_shows_nothing_of_its_hidden_pixels(tmp_path):
    Image.fromarray(np.uint8(np.dstack([COLOUR, (X > 9) * 255]))).save(tmp_path / "alpha.png")
    keyed = np.where(X[..., None] > 9, COLOUR, np.uint8([1, 2, 3]))
    Image.fromarray(keyed).save(tmp_path / "keyed.png", transparency=(1, 2, 3))
    for path in tmp_path.iterdir():
        stored = through_a_dataset(path)
        np.testing.assert_array_equal(stored, np.where(X[..., None] > 9, COLOUR, 255))


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("lost", [1, 2])
def test_a_jpeg_that_lacks_only_its_end_marker(lost, progressive, tmp_path):
    Image.fromarray(COLOUR).save(path := tmp_path / "x.jpg", progressive=progressive)
    whole = dcam.read_image(path)
    path.write_bytes(path.read_bytes()[:-lost])
    np.testing.assert_array_equal(dcam.read_image(path), whole)
    np.testing.assert_array_equal(through_a_dataset(path), whole)
