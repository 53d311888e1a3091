"""From a photo's stored samples to the 8-bit RGB that a viewer would show. The served graph does likewise."""

import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

# Cameras and scanners save these depths in a 16-bit file without scaling them up.
NARROW_DEPTHS = (8, 10, 12)
# What is visible is put on white, unless its mean is above this, as with white ink. Then it is put on black.
NEARLY_WHITE = 240


def narrowed(samples: np.ndarray, path: Path) -> np.ndarray:
    """The top 8 bits of samples from 0 to 65,535, whose depth is told from the largest."""
    if samples.min() < 0 or samples.max() > 65535:
        raise ValueError("has values outside 0 to 65,535, whose range is unknown; save it with 8 or 16 bits")
    depth = next((bits for bits in NARROW_DEPTHS if samples.max() < 2**bits), 16)
    if depth < 16 and samples.any():
        # It names the folder, so that Python shows it once however many photos are alike.
        warnings.warn(
            f"{path.parent}: a 16- or 32-bit photo has no value above {2**depth - 1:,}, so it is read as "
            f"{depth}-bit data. If it is only very dark, save it with 8 bits",
            stacklevel=1,
        )
    return (samples >> (depth - 8)).astype(np.uint8)


def wide_colours(path: Path) -> np.ndarray:
    """The upright 16-bit RGB of a PNG or TIFF. Pillow keeps only the high bytes of colour."""
    samples = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if samples is None:
        raise ValueError("its 16-bit colours cannot be decoded; save it with 8 bits")
    return samples[..., ::-1]


def flattened(image: Image.Image) -> np.ndarray:
    """RGB, with a background in place of whatever lies hidden under transparent pixels."""
    image = image.convert("RGBA")
    pixels = np.asarray(image)
    alpha = pixels[..., 3]
    visible = np.einsum("yxc,yx->", pixels[..., :3], alpha, dtype=np.int64) / 3
    is_light = visible > NEARLY_WHITE * alpha.sum(dtype=np.int64)
    background = Image.new("RGB", image.size, "black" if is_light else "white")
    background.paste(image, mask=image)
    return np.array(background)
