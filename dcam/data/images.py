"""Reading photos as people save them."""

import contextlib
import hashlib
import io
import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin, UnidentifiedImageError

from dcam.data.transparency import TRANSPARENCIES, flattened
from dcam.data.value_range import AUTO, Extent, extent_of, to_8_bits
from dcam.errors import DcamError, brief, check_choice, some
from dcam.io.digest import digest
from dcam.io.progress import log

MAX_PIXELS, MAX_SIDE = 80_000_000, 65_535
TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels, or of {MAX_SIDE:,} pixels a side"
WORKING_SIDE = 1024
# Part of the keys in the cache. Raise it with any change to how a photo's file is read.
READER_EDITION = 3
_STRIP_ROWS = 512
# Pillow opens more, but some of its other formats start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")
_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif"}
_SUFFIXES |= {".ppm", ".pgm", ".heic", ".heif"}
_VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".webm", ".mkv"}
_STACKS = ("GIF", "TIFF", "PNG", "WEBP")
JPEG_END = b"\xff\xd9"
# Stands in for whatever a JPEG without its end marker may have lost. If it lost nothing, this is never read.
JPEG_FILLER = b"\x55" * 64

Fact = TypeVar("Fact")
Reader = Callable[[], np.ndarray]
"""Returns a frame's samples. It must be called before the next frame is asked for."""

pillow_heif.register_heif_opener()
# Photo editors write megabytes of XMP. Pillow's limit for all of a file's text still holds.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


class ImageTooLargeError(DcamError):
    """A photo past `MAX_PIXELS` or `MAX_SIDE`."""


def read_image(
    path: str | os.PathLike[str], transparency: str = "contrast", value_range: str = AUTO
) -> np.ndarray:
    """Reads a photo as an upright (height, width, 3) uint8 RGB array. The format is told from the content.

    Args:
        transparency: what takes the place of transparent pixels: `"white"`, `"black"`, `"ignore"` for the
            colours stored under them, or `"contrast"`, which is white but black under white ink.
        value_range: `"LOW,HIGH"`, the samples of a 16-bit file that become 0 and 255. By default, the fewest
            of 8, 10, 12, 14 or 16 bits that hold this photo.

    Raises:
        DcamError: if the file is missing, damaged, not a photo, or larger than 80 megapixels.
    """
    check_choice("transparency", transparency, TRANSPARENCIES)
    photo = read_samples(file := Path(path).expanduser())
    warn_of_frames([file])
    return flattened(to_8_bits(photo, value_range) if photo.dtype == np.uint16 else photo, transparency)


def read_samples(source: Path | BinaryIO) -> np.ndarray:
    """An upright photo as RGB, or as RGBA if any of it is transparent. It is uint16 if its colours are."""
    path = source if isinstance(source, Path) else Path("a stored photo")
    with (
        _refusing(path),
        source.open("rb") if isinstance(source, Path) else source as file,
        Image.open(file, formats=_FORMATS) as image,
    ):
        try:
            return _upright(image, file)
        except OSError:
            if image.format not in ("JPEG", "MPO") or (pixels := _without_end_marker(file)) is None:
                raise
            return pixels


def pages(path: Path) -> Iterator[tuple[float, Reader]]:
    """The frames of an animation or a stack, with their times. A stack's count as a second each."""
    with _refusing(path), path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
        seconds = 0.0
        for number in itertools.count():
            try:
                image.seek(number)
                pixels = _upright(image, file)
            except EOFError:
                return
            except Exception as error:  # Pillow's decoders raise many kinds on damaged data.
                if not number:
                    raise
                log.warning(
                    "%s: is cut short or damaged (%s); %d frames could be read", path, brief(error), number
                )
                return
            yield seconds, pixels.copy
            seconds += 1.0 if image.format == "TIFF" else (image.info.get("duration") or 100) / 1000


@contextlib.contextmanager
def _refusing(path: Path) -> Iterator[None]:
    """Turns whatever reading raises into one line that names the file."""
    try:
        yield
    except Image.DecompressionBombError:
        raise ImageTooLargeError(f"{path}: {TOO_LARGE}") from None
    except UnidentifiedImageError:
        cause = f"not a photo in a known format ({', '.join(_FORMATS)})"
        cause = "is a video, where a photo is needed" if is_video(path) else cause
        raise DcamError(f"{path}: {cause if path.stat().st_size else 'empty file'}") from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged data.
        raise DcamError(f"{path}: {getattr(error, 'strerror', None) or brief(error)}") from error


def is_too_large(width: int, height: int) -> bool:
    return width * height > MAX_PIXELS or max(width, height) > MAX_SIDE


def _is_wide(image: ImageFile.ImageFile) -> bool:
    has_wide_colours = image.mode.startswith("RGB") and any(";16" in str(tile.args) for tile in image.tile)
    return has_wide_colours or image.mode.startswith("I")


def _upright(image: ImageFile.ImageFile, file: BinaryIO) -> np.ndarray:
    if is_too_large(*image.size):
        raise Image.DecompressionBombError
    is_wide = _is_wide(image)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow's own conversion clips these at 255.
        if (grey := np.asarray(image)).min() < 0 or grey.max() > 65535:
            raise ValueError("has values outside 0 to 65,535; save it with 8 or 16 bits")
        return np.broadcast_to(grey.astype(np.uint16)[..., None], (*grey.shape, 3))
    pixels = _eight_bits(image)
    if not is_wide:
        return pixels
    file.seek(0)  # Pillow keeps only the high bytes of colour.
    colours = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if colours is None or colours.shape[:2] != pixels.shape[:2] or image.tell():
        raise ValueError("its 16-bit colours cannot be decoded; save it with 8 bits")
    return np.dstack([colours[..., ::-1], pixels[..., 3:]])


def _eight_bits(image: Image.Image) -> np.ndarray:
    mode = "RGBA" if image.has_transparency_data else "RGB"
    pixels = np.empty((image.height, image.width, len(mode)), np.uint8)
    # Converted whole, a large photo would be held four times.
    for top in range(0, image.height, _STRIP_ROWS):
        strip = image.crop((0, top, image.width, min(top + _STRIP_ROWS, image.height)))
        pixels[top : top + _STRIP_ROWS] = np.asarray(strip.convert(mode))
    is_opaque = mode == "RGB" or pixels[..., 3].min() == 255
    return np.ascontiguousarray(pixels[..., :3]) if is_opaque else pixels


def _without_end_marker(file: BinaryIO) -> np.ndarray | None:
    """The pixels of a JPEG that lacks nothing but its last two bytes; None if it lacks more."""
    file.seek(0)
    data, tries = file.read().removesuffix(JPEG_END[:1]), []
    for filler in (b"", JPEG_FILLER):
        with Image.open(ended := io.BytesIO(data + filler + JPEG_END), formats=("JPEG",)) as image:
            tries.append(_upright(image, ended))
    return tries[0] if np.array_equal(tries[0], tries[1]) else None


def wide_extent(files: Iterable[Path]) -> Extent | None:
    """The extent of the 16-bit photos among the files, if there are any."""
    extents: list[Extent] = []
    for file, _ in _where(files, _is_wide):
        with contextlib.suppress(DcamError):
            every = (read() for _, read in pages(file)) if is_stack(file) else [read_samples(file)]
            extents += map(extent_of, every)
    return (min(low for low, _ in extents), max(high for _, high in extents)) if extents else None


def frames_remarks(files: Iterable[Path]) -> list[str]:
    """Says how many frames of stacks and animations are left out. A camera's MPO only adds previews."""
    more = dict(
        _where(files, lambda image: 0 if image.format == "MPO" else getattr(image, "n_frames", 1) - 1)
    )
    remark = f"Only the first frame of {some(more, 3)} is read. Frames left out: {sum(more.values()):,}."
    return [remark] if more else []


def warn_of_frames(files: Iterable[Path]) -> None:
    for remark in frames_remarks(files):
        warnings.warn(remark, stacklevel=1)


def _where(files: Iterable[Path], fact: Callable[[ImageFile.ImageFile], Fact]) -> Iterator[tuple[Path, Fact]]:
    """The files whose header shows the fact. A bad one is reported when it is read, and not here."""
    for file in filter(os.path.isfile, files):
        with contextlib.suppress(Exception), Image.open(file, formats=_FORMATS) as image:
            if found := fact(image):
                yield file, found


def frame_of(source: Path | BinaryIO) -> tuple[tuple[int, int], int] | None:
    """A photo's height and width once it is upright, and its EXIF orientation. None if it is unreadable."""
    with contextlib.suppress(Exception), Image.open(source, formats=_FORMATS) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        is_turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"  # Pillow turns a TIFF's size.
        return image.size if is_turned else image.size[::-1], orientation
    return None


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES


def is_stack(path: Path) -> bool:
    """Whether it has several frames of one size. A smaller second page is only a preview."""

    def has_second(image: ImageFile.ImageFile) -> bool:
        if image.format not in _STACKS or not getattr(image, "is_animated", False):
            return False
        size = image.size
        image.seek(1)
        return image.size == size

    return any(_where([path], has_second))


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


def stored_form(path: Path) -> tuple[bytes, float]:
    """A photo as a dataset holds it, and its width over its height.

    A large, transparent or 16-bit file is kept as it is, and so is a working copy. Any other becomes a PNG.
    """
    pixels, data = read_samples(path), path.read_bytes()
    is_cut_short = data.startswith(b"\xff\xd8") and JPEG_END not in data[data.rfind(b"\xff\xda") :]
    depends_on_model = pixels.shape[2] == 4 or pixels.dtype == np.uint16 or max(pixels.shape) > WORKING_SIDE
    is_kept = depends_on_model or (is_working_copy(data) and not is_cut_short)
    return data if is_kept else encode(pixels), pixels.shape[1] / pixels.shape[0]


def is_working_copy(encoded: bytes) -> bool:
    """Whether `decode` reads it as it is: an upright, opaque JPEG or PNG of 8 bits, and not too large."""
    with Image.open(io.BytesIO(encoded), formats=_FORMATS) as image:
        is_plain = image.format in ("JPEG", "PNG") and image.mode in ("RGB", "L")
        is_plain = is_plain and not image.has_transparency_data and not _is_wide(image)
        return is_plain and max(image.size) <= WORKING_SIDE and not _may_be_turned(image, encoded)


def content_digest(stored: bytes) -> str:
    """It is the same for identical photos. Only a working copy is quick enough to compare by its pixels."""
    return (digest(decode(stored)) if is_working_copy(stored) else hashlib.sha256(stored).hexdigest())[:16]


def _may_be_turned(image: Image.Image, encoded: bytes) -> bool:
    # Pillow decodes all of a PNG to look for its EXIF, so the bytes are searched first.
    if image.format == "PNG" and not any(mark in encoded for mark in (b"eXIf", b"type exif", b"adobe.xmp")):
        return False
    return image.getexif().get(ExifTags.Base.Orientation, 1) != 1


def encode(pixels: np.ndarray, lossless: bool = True) -> bytes:
    """A PNG or a fine JPEG, without metadata."""
    buffer = io.BytesIO()
    if lossless:
        Image.fromarray(pixels).save(buffer, "PNG", compress_level=3)
    else:
        Image.fromarray(pixels).save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()


def format_of(encoded: bytes) -> str:
    with Image.open(io.BytesIO(encoded), formats=_FORMATS) as image:
        return str(image.format).lower().replace("mpo", "jpeg")


def decode(encoded: bytes) -> np.ndarray:
    """The pixels of a working copy."""
    with Image.open(io.BytesIO(encoded), formats=("JPEG", "PNG")) as image:
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))
