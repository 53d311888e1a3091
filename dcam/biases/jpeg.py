"""JPEG compression."""

import functools
import io

import numpy as np
from PIL import Image

from dcam.biases.bias import SimulatedBias
from dcam.data.images import decode


class Jpeg(SimulatedBias):
    """The level multiplies the standard quantisation tables: 1 is quality 50, 5 is quality 10, 10 is 5."""

    name = "jpeg"
    axis_label = "JPEG coarseness"
    symbol = "coarseness"
    levels: tuple[float, ...] = (0.0, 3.0, 6.0, 9.0, 12.0)
    limits = (0.0, 50.0)

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        return self.degrade_8_bits(image.astype(np.uint8), level).astype(np.float32)

    def degrade_8_bits(self, image: np.ndarray, level: float) -> np.ndarray:
        tables, buffer = np.rint(_standard_tables() * level).clip(1, 255).astype(int), io.BytesIO()
        Image.fromarray(image).save(buffer, "JPEG", qtables=tables.tolist())
        return decode(buffer.getvalue())


@functools.cache
def _standard_tables() -> np.ndarray:
    Image.new("RGB", (8, 8)).save(buffer := io.BytesIO(), "JPEG", quality=50)
    return np.array(list(Image.open(buffer).quantization.values()))  # type: ignore[attr-defined]
