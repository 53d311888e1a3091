"""Pictures that come with dcam, for when the user has given none."""

import functools

import matplotlib.cbook
import numpy as np

from dcam.data import scenes
from dcam.data.images import read_image


def portrait() -> np.ndarray:
    """Grace Hopper, in a photo of the US Navy's that comes with Matplotlib. It is in the public domain."""
    return read_image(str(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))


def scene(number: int) -> np.ndarray:
    return scenes.draw(number % len(scenes.CLASSES), np.random.default_rng(number))[0]


@functools.cache
def ordinary() -> tuple[np.ndarray, ...]:
    """Sixteen pictures whose brightness and contrast are together about those of everyday photos."""
    photo = portrait()
    parts = [photo, photo[:300], photo[100:400, 100:400], photo[250:550, 120:420], photo[:300, :250]]
    return (*parts, photo[:, ::-1], *map(scene, range(10)))
