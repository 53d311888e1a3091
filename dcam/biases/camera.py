"""Several faults at once, as a real camera has them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dcam.biases.bias import SimulatedBias, photo_rng
from dcam.biases.camera_faults import through_camera
from dcam.biases.look import restyled
from dcam.biases.restoring import stretched

if TYPE_CHECKING:
    from dcam.data.dataset import Photos

MAIN_FAULTS = {"fog": 4.0, "motion_blur": 140.0, "blur": 24.0, "low_light": 9.0}
"""Each photo has one of these most of all. Its level here is the one at a severity of 1."""
_CHANCES = (0.22, 0.28, 0.15, 0.35)
# Training goes this far beyond the measured faults, to allow for errors in measuring.
_MARGIN = 1.25
_FAULTS_BESIDE_LOOK = 0.3
Faults = Mapping[str, float]


class Camera(SimulatedBias):
    """The level is a severity from 0 to 1. Which faults a photo has is left to chance.

    With `measured`, each photo gets the faults that one of a real camera's photos was found to have, and
    a severity of 1 is as bad as that. `fingerprint` then identifies the camera's photos. With `has_look`,
    those faults do not account for the camera's `frames`, so photos are also restyled as one of them.
    """

    name = "camera"
    axis_label = "Severity"
    symbol = "severity"
    levels: tuple[float, ...] = (0.0, 0.25, 0.5, 0.75, 1.0)
    limits = (0.0, 1.5)
    is_ideal = False
    repair = "a contrast stretch"

    def __init__(
        self,
        levels: Sequence[float] | None = None,
        measured: Sequence[Faults] = (),
        fingerprint: str = "",
        frames: Sequence[np.ndarray] = (),
        has_look: bool = False,
    ) -> None:
        super().__init__(levels)
        self.measured, self._fingerprint = [dict(faults) for faults in measured], fingerprint
        self.frames, self.has_look = frames, has_look

    def degrade(self, image: np.ndarray, level: float) -> np.ndarray:
        rng = photo_rng(image, level)
        if self.has_look and not (self.measured and rng.random() < _FAULTS_BESIDE_LOOK):
            return image + min(level, 1) * (
                restyled(image, self.frames[int(rng.integers(len(self.frames)))], rng) - image
            )
        if not self.measured:
            return through_camera(image, drawn_faults(level, rng), rng)
        chosen = self.measured[rng.integers(len(self.measured))]
        faults = {name: value * level for name, value in chosen.items()}
        return through_camera(image, sensor_faults(faults, rng) | faults, rng)

    def draw_levels(self, photos: "Photos", rng: np.random.Generator) -> np.ndarray:
        """A measured camera's photos are mostly about as bad as they were found to be."""
        shares = rng.random(len(photos), np.float32)
        return self.strongest * (_MARGIN * shares**0.5 if self.measured or self.has_look else shares**0.8)

    def restore(self, image: np.ndarray, level: float) -> np.ndarray:
        return stretched(image)

    def config(self) -> dict[str, Any]:
        own: dict = {"measured": self.measured, "camera_fingerprint": self._fingerprint}
        own |= {"look": True} if self.has_look else {}
        return super().config() | (own if self.measured or self.has_look else {})


def drawn_faults(severity: float, rng: np.random.Generator) -> dict[str, float]:
    """One main fault, now and then a weaker one or a colour cast beside it, and the sensor's own."""
    faults = {name: most * severity * rng.uniform(0, 0.3) for name, most in MAIN_FAULTS.items()}
    faults["colour_temperature"] = severity * rng.uniform(-3000, 3000)
    faults = {name: level for name, level in faults.items() if rng.random() < 0.13}
    main = str(rng.choice(list(MAIN_FAULTS), p=_CHANCES))
    # A little blur already moves a map, so weak blurs are drawn more often.
    faults[main] = MAIN_FAULTS[main] * severity ** (1.5 if "blur" in main else 1)
    return faults | sensor_faults(faults, rng)


def sensor_faults(faults: Faults, rng: np.random.Generator) -> dict[str, float]:
    """Noise and JPEG. They are kept milder where little contrast is left, or nothing would be."""
    is_faint = faults.get("fog", 0) > 1 or faults.get("low_light", 0) > 3
    noise = np.exp(rng.uniform(np.log(0.3), np.log(2.5 if is_faint else 6)))
    drawn = {"noise": (noise, 0.8), "jpeg": (rng.uniform(0.05, 0.4 if is_faint else 0.7), 0.45)}
    return {name: float(level) for name, (level, chance) in drawn.items() if rng.random() < chance}
