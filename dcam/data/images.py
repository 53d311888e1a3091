"""Reading photos as people save them."""

import io
import os
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from dcam.errors import DcamError, brief

MAX_PIXELS = 80_000_000
MAX_STORED_SIDE = 1024
# Pillow opens more, but some of its other formats start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")
_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif"}
_SUFFIXES |= {".ppm", ".pgm", ".heic", ".heif"}


class ImageTooLargeError(DcamError):
    """A photo past `MAX_PIXELS`."""


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """Reads a photo as an upright (height, width, 3) uint8 RGB array.

    The format is told from the content. Transparency is dropped, and 16-bit values keep their high byte.

    Raises:
        DcamError: if the file is missing, damaged, not a photo, or larger than 80 megapixels.
    """
    return _read(Path(path))[0]


def _read(path: Path) -> tuple[np.ndarray, bool]:
    """The pixels, and whether any decoder would get the same from the file's bytes."""
    too_large = ImageTooLargeError(f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels")
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            plain = upright and image.format in ("JPEG", "PNG") and image.mode in ("RGB", "L")
            ImageOps.exif_transpose(image, in_place=True)
            return _rgb(image), plain
    except (ImageTooLargeError, Image.DecompressionBombError):
        raise too_large from None
    except UnidentifiedImageError:
        cause = (
            f"not a photo in a known format ({', '.join(_FORMATS)})" if path.stat().st_size else "empty file"
        )
        raise DcamError(f"{path}: {cause}") from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged data.
        raise DcamError(f"{path}: {getattr(error, 'strerror', None) or brief(error)}") from error


def _rgb(image: Image.Image) -> np.ndarray:
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow's own conversion clips these at 255.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return np.array(image.convert("RGB"))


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
    if max(pixels.shape) <= MAX_STORED_SIDE:
        return path.read_bytes() if plain else encode(pixels)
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
        return _rgb(image)
