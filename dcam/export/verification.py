"""Comparing an export's answers, in its own runtime, with the model's."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from dcam.biases import simulated
from dcam.data import scenes
from dcam.data.resizing import resize_on_host
from dcam.errors import DcamError
from dcam.export.deployable import Deployable, Runner
from dcam.progress import log

# For each type of weights, the limit on an output's mean gap in the worst picture. They catch a broken
# conversion. What rounding costs on real photos is in docs/devices.md.
_LIMITS = {"float32": 1e-3, "float16": 0.03, "int8": 0.25}
_FAULTS = (("blur", 0), ("blur", 24), ("low_light", 4), ("fog", 2))


def _pictures(size: tuple[int, int]) -> Iterator[np.ndarray]:
    """One clean scene, and some degraded ones, for which a front end and adapters come into play."""
    for number, (fault, level) in enumerate(_FAULTS):
        scene = scenes.draw(number, np.random.default_rng(number))[0]
        yield np.rint(resize_on_host(simulated(fault).apply(scene, level), size))[None]


def verify(model: Deployable, run: Runner, runtime: str, weight_type: str = "float32") -> None:
    """Raises unless they agree, and logs the largest gaps."""
    names, query = model.model.output_names, model.model.inputs[1]
    low, high = model.network.span
    largest: dict[str, float] = {}
    for picture in _pictures(model.network.image_size):
        if (model.card.interface or {}).get("channels") == 1:
            picture = picture[..., [1, 1, 1]]
        theirs = run(picture)
        if model.card.task == "caption":
            asked = np.full((1, query.shape[1]), -1, np.int32)
        else:  # Rounding may decide a near tie the other way, so the map is compared for the export's class.
            asked = tf.one_hot(theirs["probabilities"].argmax(axis=1), query.shape[1])
        ours = dict(zip(names, model.model([tf.constant(picture), tf.constant(asked)]), strict=True))
        for name, scale in (("probabilities", 1), ("cam", 1), ("bias_level", np.subtract(high, low))):
            if name in theirs:
                gaps = np.abs(theirs[name] - ours[name].numpy()) / scale
                gap = gaps.mean() if name == "cam" else gaps.max()
                if not gap <= _LIMITS[weight_type]:
                    advice = "" if weight_type == "float32" else "; choose a wider weight_type"
                    raise DcamError(
                        f"in {runtime} the export's {name} is off by {gap:.2g}, so it is not kept{advice}"
                    )
                largest[name] = max(largest.get(name, 0), gaps.max())
    found = ", ".join(f"{name} {gap:.1e}" for name, gap in largest.items())
    log.info("Checked   in %s on %d pictures. Largest gaps: %s", runtime, len(_FAULTS), found)
