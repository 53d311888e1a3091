"""The one check of a photo that a user gives as an array."""

from typing import Any

import numpy as np

from dcam.data.images import TOO_LARGE, is_too_large
from dcam.errors import DcamError

CHANNELS = (1, 3, 4)


def checked_photo(photo: Any, name: str) -> np.ndarray:
    """RGB or RGBA in 0-255, as uint8 or float32. One that was scaled for a model would be black."""
    photo = np.asarray(photo)
    if photo.ndim == 2 and photo.shape[1] in CHANNELS:
        raise DcamError(f"{name} has shape {photo.shape}, as a photo's row does; for one photo, pass [image]")
    shape = (*photo.shape, 1) if photo.ndim == 2 else photo.shape
    if len(shape) != 3 or shape[2] not in CHANNELS or not photo.size or photo.dtype.kind not in "uif":
        raise DcamError(f"{name} must be one (H, W, 3) RGB array; received {photo.dtype} {photo.shape}")
    if is_too_large(*shape[:2]):
        raise DcamError(f"{name} is {TOO_LARGE}")
    if photo.dtype != np.uint8:
        low, high = photo.min(), photo.max()
        is_scaled = photo.dtype.kind == "f" and (0 < high <= 1 or (low < 0 and high < 4))
        if is_scaled or not (low > -64 and high < 320):  # A resize may overshoot. NaN is refused too.
            raise DcamError(
                f"{name} must be on the scale 0-255, not scaled for a model; it has {low:g} to {high:g}"
            )
        photo = photo.astype(np.float32, copy=False)
    return np.dstack([photo] * 3) if shape[2] == 1 else photo


def rounded(image: np.ndarray) -> np.ndarray:
    return image if image.dtype == np.uint8 else np.rint(image).clip(0, 255).astype(np.uint8)
