"""ROAD (Rong et al. 2022): do a map's pixels matter to the model?

The names in `__all__` are public; the submodules are not. `impute` works without TensorFlow.
"""

from typing import TYPE_CHECKING, Any

from dcam import lazy

if TYPE_CHECKING:
    from dcam.road.attribution import attribute
    from dcam.road.gain import train_gain
    from dcam.road.imputers import impute
    from dcam.road.removal_curves import Curves, curves

__all__ = ["Curves", "attribute", "curves", "impute", "train_gain"]

_HOMES = {
    "Curves": "dcam.road.removal_curves",
    "attribute": "dcam.road.attribution",
    "curves": "dcam.road.removal_curves",
    "impute": "dcam.road.imputers",
    "train_gain": "dcam.road.gain",
}


def __getattr__(name: str) -> Any:
    return lazy.resolve(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return list(__all__)
