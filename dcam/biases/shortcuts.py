"""Quick ways to degrade 8-bit photos, so that a few cores can keep a GPU busy."""

import statistics
from collections.abc import Callable

import cv2
import numpy as np

_NORMAL_QUANTILES = np.array(
    [statistics.NormalDist().inv_cdf((n + 0.5) / 256) for n in range(256)], np.float32
)


def filtered_small(
    image: np.ndarray, halvings: int, reach: float, smooth: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Shrinks the photo, applies `smooth` to the float32 result, and enlarges it again.

    `reach` is how many pixels beyond its edge the photo is mirrored. Shrinking and enlarging add a blur of
    their own, whose variance is `pyramid_variance`.
    """
    (height, width), step = image.shape[:2], 2**halvings
    margin = step * (int(reach) // step + 2)
    small = cv2.copyMakeBorder(image, margin, margin, margin, margin, cv2.BORDER_REFLECT)
    for number in range(halvings):
        small = cv2.pyrDown(small)
        # Rounding at each of the later steps would add up.
        small = small if number else small.astype(np.float32)
    skip = margin // step - 2
    large = smooth(small)[skip : skip + height // step + 5, skip : skip + width // step + 5]
    for _ in range(halvings):
        large = cv2.pyrUp(large)
    return cv2.convertScaleAbs(large[2 * step : 2 * step + height, 2 * step : 2 * step + width])


def pyramid_variance(halvings: int) -> float:
    """In the full photo's pixels, along each axis."""
    return 2 * (4**halvings - 1) / 3


def with_noise(
    image: np.ndarray, rng: np.random.Generator, noisy: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """`noisy(values, standard normals)`, looked up in a table of every value and 256 quantiles."""
    table = noisy(np.arange(256, dtype=np.float32)[:, None], _NORMAL_QUANTILES)
    draws = rng.bit_generator.random_raw(image.size // 8 + 1).view(np.uint8)[: image.size]
    pairs = cv2.merge([draws.reshape(len(image), -1), image.reshape(len(image), -1)]).view("<u2")
    return cv2.LUT(pairs[..., 0], cv2.convertScaleAbs(np.maximum(table, 0)).ravel()).reshape(image.shape)
