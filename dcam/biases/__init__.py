"""Systematic image faults. A new one is a subclass of `SimulatedBias` and an entry in `BIASES`."""

from collections.abc import Mapping, Sequence

from dcam.biases.bias import Bias, SimulatedBias
from dcam.biases.blur import Blur
from dcam.biases.camera import Camera
from dcam.biases.colour_temperature import ColourTemperature
from dcam.biases.day_to_night import DayToNight
from dcam.biases.defocus import Defocus
from dcam.biases.fog import Fog
from dcam.biases.jpeg import Jpeg
from dcam.biases.low_light import LowLight
from dcam.biases.mixture import Mixture
from dcam.biases.motion_blur import MotionBlur
from dcam.biases.noise import Noise
from dcam.biases.own_function import Degrade, OwnFunction, name_of
from dcam.biases.pixelation import Pixelation
from dcam.errors import DcamError, check_choice, some

# `all` keeps to these: a mixture's columns are part of its served signature, and of the run that resumes it.
_ALL = (Blur, MotionBlur, Defocus, Pixelation, Jpeg, Noise, LowLight, Fog)
BIASES: dict[str, type[SimulatedBias]] = {bias.name: bias for bias in (*_ALL, ColourTemperature, Camera)}
Named = str | Degrade | Sequence[str | Degrade]
Levels = Sequence[float] | Mapping[str, Sequence[float]] | None
__all__ = ["BIASES", "Bias", "Levels", "Named", "SimulatedBias", "chosen", "simulated"]


def simulated(name: str | Degrade, levels: Sequence[float] | None = None) -> SimulatedBias:
    if callable(name):
        return OwnFunction(name, levels)
    if name == DayToNight.name:
        raise DcamError(f"bias {name} needs night frames, so it cannot be mixed with others")
    check_choice("bias", name, [*BIASES, DayToNight.name])
    return BIASES[name](levels)


def chosen(named: Named, levels: Levels = None) -> Bias:
    """One bias, or the mixture of several."""
    if isinstance(named, str):
        named = (
            [bias.name for bias in _ALL] if named == "all" else [name.strip() for name in named.split(",")]
        )
    items = list(named) if isinstance(named, Sequence) else [named]
    names = [name_of(item) if callable(item) else str(item) for item in items]
    if not names or len(set(names)) < len(names):
        raise DcamError(f"bias must name at least one, and none twice; received {names}")
    if not isinstance(levels, Mapping):
        if levels is not None and len(names) > 1:
            raise DcamError("with several biases, levels must say whose they are, as in blur=16,32,noise=40")
        levels = {} if levels is None else {names[0]: levels}
    if strays := [name for name in levels if name not in names]:
        raise DcamError(f"levels names {some(strays)}, but the bias is {some(names)}")
    if items == [DayToNight.name]:
        return DayToNight(levels.get(DayToNight.name))
    biases = [simulated(item, levels.get(name)) for item, name in zip(items, names, strict=True)]
    return biases[0] if len(biases) == 1 else Mixture(biases)
