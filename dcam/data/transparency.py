"""What takes the place of a photo's transparent pixels. The served graph does likewise."""

import numpy as np
from PIL import Image

TRANSPARENCIES = ("ignore", "white", "black", "contrast")
"""`ignore` shows the colours that are stored under transparent pixels, as Keras' loaders do."""
# `contrast` is white, unless the mean of what is visible is above this, as with white ink. Then it is black.
NEARLY_WHITE = 240


def flattened(photo: np.ndarray, transparency: str) -> np.ndarray:
    """RGB, from RGB or RGBA."""
    if photo.shape[2] == 3:
        return photo
    if transparency == "ignore":
        return np.ascontiguousarray(photo[..., :3])
    photo = photo.astype(np.uint8, copy=False)
    if transparency == "contrast":
        visible = np.einsum("yxc,yx->", photo[..., :3], photo[..., 3], dtype=np.int64) / 3
        transparency = "black" if visible > NEARLY_WHITE * photo[..., 3].sum(dtype=np.int64) else "white"
    image = Image.fromarray(photo)
    background = Image.new("RGB", image.size, transparency)
    background.paste(image, mask=image)
    return np.array(background)
