"""Reading photos as people save them."""

import io
import os
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin, UnidentifiedImageError

from dcam.data import samples
from dcam.errors import DcamError, brief

MAX_PIXELS = 80_000_000
MAX_STORED_SIDE = 1024
_STRIP_ROWS = 512
# Pillow opens more, but some of its other formats start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")
_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif"}
_SUFFIXES |= {".ppm", ".pgm", ".heic", ".heif"}
JPEG_END = b"\xff\xd9"
# Stands in for whatever a JPEG without its end marker may have lost. If it lost nothing, this is never read.
JPEG_FILLER = b"\x55" * 64

pillow_heif.register_heif_opener()
# Photo editors write megabytes of XMP. Pillow's limit for all of a file's text still holds.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


class ImageTooLargeError(DcamError):
    """A photo past `MAX_PIXELS`."""


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """Reads a photo as an upright (height, width, 3) uint8 RGB array.

    The format is told from the content. Transparent pixels become white, or black under white ink. A 16-bit
    file keeps the top 8 bits of its data, which may be of 8, 10, 12 or 16.

    Raises:
        DcamError: if the file is missing, damaged, not a photo, or larger than 80 megapixels.
    """
    return _read(Path(path).expanduser())[0]


def _read(path: Path) -> tuple[np.ndarray, bool]:
    """The pixels, and whether any decoder would get the same from the file's bytes."""
    too_large = ImageTooLargeError(f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels")
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            try:
                return _upright_rgb(image, path)
            except OSError:
                if image.format not in ("JPEG", "MPO") or (pixels := _without_end_marker(path)) is None:
                    raise
                return pixels, False
    except (ImageTooLargeError, Image.DecompressionBombError):
        raise too_large from None
    except UnidentifiedImageError:
        cause = (
            f"not a photo in a known format ({', '.join(_FORMATS)})" if path.stat().st_size else "empty file"
        )
        raise DcamError(f"{path}: {cause}") from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged data.
        raise DcamError(f"{path}: {getattr(error, 'strerror', None) or brief(error)}") from error


def _upright_rgb(image: ImageFile.ImageFile, path: Path) -> tuple[np.ndarray, bool]:
    has_wide_colours = image.mode.startswith("RGB") and any(";16" in str(tile.args) for tile in image.tile)
    plain = image.format in ("JPEG", "PNG") and image.mode in ("RGB", "L")
    plain &= image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    narrow: Image.Image = image
    if image.mode.startswith("I"):  # Pillow's own conversion clips these at 255.
        narrow = Image.fromarray(samples.narrowed(np.asarray(image), path))
    elif has_wide_colours and np.asarray(image)[..., :3].max() < 2 ** (samples.NARROW_DEPTHS[-1] - 8):
        colours = samples.narrowed(samples.wide_colours(path), path)
        narrow, plain = Image.fromarray(np.dstack([colours, np.asarray(image)[..., 3:]])), False
    if narrow.has_transparency_data:
        return samples.flattened(narrow), False
    pixels = np.empty((narrow.height, narrow.width, 3), np.uint8)
    for top in range(
        0, narrow.height, _STRIP_ROWS
    ):  # Converted whole, a large photo would be held four times.
        strip = narrow.crop((0, top, narrow.width, min(top + _STRIP_ROWS, narrow.height)))
        pixels[top : top + _STRIP_ROWS] = np.asarray(strip.convert("RGB"))
    return pixels, plain


def _without_end_marker(path: Path) -> np.ndarray | None:
    """The pixels of a JPEG that lacks nothing but its last two bytes; None if it lacks more."""
    data, tries = path.read_bytes().removesuffix(JPEG_END[:1]), []
    for filler in (b"", JPEG_FILLER):
        with Image.open(io.BytesIO(data + filler + JPEG_END), formats=("JPEG",)) as image:
            tries.append(_upright_rgb(image, path)[0])
    return tries[0] if np.array_equal(tries[0], tries[1]) else None


def as_photo(image: np.ndarray, name: str) -> np.ndarray:
    """A user's array as uint8 RGB. One that was scaled for a model would come out black, so it is refused."""
    if image.ndim == 2 or image.shape[2:] == (1,):
        image = np.dstack([image] * 3)
    if image.shape[2:] != (3,) or not image.size or image.dtype.kind not in "uif":
        raise DcamError(f"{name} must be one (H, W, 3) RGB array; received {image.dtype} {image.shape}")
    if image.dtype == np.uint8:
        return np.ascontiguousarray(image)
    low, high = image.min(), image.max()
    is_scaled = image.dtype.kind == "f" and (0 < high <= 1 or (low < 0 and high < 4))
    if is_scaled or not (low > -64 and high < 320):  # A resize may overshoot. NaN is refused too.
        raise DcamError(
            f"{name} must be on the scale 0-255, not scaled for a model; it has {low:g} to {high:g}"
        )
    return np.rint(image).clip(0, 255).astype(np.uint8)


def is_photo(path: Path) -> bool:
    """Whether a file is meant as a photo, by its suffix or else by its content."""
    if path.suffix.lower() in _SUFFIXES:
        return True
    if not path.is_file():
        return False
    try:
        with Image.open(path, formats=_FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False


def stored_form(path: Path) -> bytes:
    """A photo as a dataset holds it: an upright JPEG or PNG of at most `MAX_STORED_SIDE` pixels a side."""
    pixels, plain = _read(path)
    return path.read_bytes() if plain and max(pixels.shape) <= MAX_STORED_SIDE else stored_pixels(pixels)


def stored_pixels(pixels: np.ndarray) -> bytes:
    if max(pixels.shape) <= MAX_STORED_SIDE:
        return encode(pixels)
    image = Image.fromarray(pixels)
    image.thumbnail((MAX_STORED_SIDE, MAX_STORED_SIDE), Image.Resampling.LANCZOS)
    return encode(np.asarray(image), lossless=False)


def encode(pixels: np.ndarray, lossless: bool = True) -> bytes:
    """A PNG or a fine JPEG, without metadata."""
    buffer = io.BytesIO()
    if lossless:
        Image.fromarray(pixels).save(buffer, "PNG", compress_level=3)
    else:
        Image.fromarray(pixels).save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()


def aspect(encoded: bytes) -> float:
    with Image.open(io.BytesIO(encoded), formats=("JPEG", "PNG")) as image:
        return image.width / image.height


def decode(encoded: bytes) -> np.ndarray:
    """The pixels of a stored photo."""
    with Image.open(io.BytesIO(encoded), formats=("JPEG", "PNG")) as image:
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))
