"""Reading a mask: a PNG with a number for each class, as in PASCAL VOC, or white on the object."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from dcam.data.images import TOO_LARGE, is_too_large
from dcam.errors import DcamError, brief

_VOC = "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person"
VOC_CLASSES = f"{_VOC} pottedplant sheep sofa train tvmonitor".split()
_VOID = 255  # VOC's outlines, which belong to no class.


def read_mask(path: Path, classes: Sequence[str], labels: Sequence[str]) -> tuple[np.ndarray, dict[int, str]]:
    """The mask's numbers, and the class of each. `classes` are numbered from 1; `labels` are the photo's."""
    try:
        with Image.open(path, formats=("PNG",)) as image:
            if is_too_large(*image.size):
                raise ValueError(TOO_LARGE)
            has_palette = image.mode == "P"
            numbers = np.asarray(image if has_palette else image.convert("L"))
    except Exception as error:  # Pillow's decoders raise many kinds on damaged data.
        raise DcamError(f"{path}: not a mask that can be read ({brief(error)})") from error
    present = np.flatnonzero(np.bincount(numbers.ravel(), minlength=256)[1:_VOID]) + 1
    is_numbered = bool(classes) and present.max(initial=0) <= len(classes) and (has_palette or len(present))
    if is_numbered:
        return numbers, {number: classes[number - 1] for number in present.tolist()}
    if len(labels) != 1 or (has_palette and len(present) > 1):
        raise DcamError(
            f"{path}: it is not clear which class each of its values is; list them, from 1, in a classes.txt"
        )
    # A mask that was resized has grey edges.
    inside = np.isin(numbers, present) if has_palette and len(present) else numbers > numbers.max() // 2
    return inside.astype(np.uint8), {1: labels[0]}
