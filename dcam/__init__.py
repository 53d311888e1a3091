"""Grad-CAM heatmaps that stay right on degraded photos.

The names in `__all__` are the public API; every other submodule is private. They load on first use, so that
importing dcam does not import TensorFlow.
"""

from typing import TYPE_CHECKING, Any

from dcam import lazy
from dcam.version import __version__ as __version__

if TYPE_CHECKING:
    from dcam import road
    from dcam.api.debiased_model import DebiasedModel, load
    from dcam.api.debiasing import debias
    from dcam.api.explanation import CaptionExplanation, Explanation
    from dcam.cams.grad_cam import grad_cam
    from dcam.cams.overlay import overlay
    from dcam.data.images import read_image
    from dcam.errors import DcamError

__all__ = [
    "CaptionExplanation",
    "DcamError",
    "DebiasedModel",
    "Explanation",
    "debias",
    "grad_cam",
    "load",
    "overlay",
    "read_image",
    "road",
]

_HOMES = {
    "CaptionExplanation": "dcam.api.explanation",
    "DcamError": "dcam.errors",
    "DebiasedModel": "dcam.api.debiased_model",
    "Explanation": "dcam.api.explanation",
    "debias": "dcam.api.debiasing",
    "grad_cam": "dcam.cams.grad_cam",
    "load": "dcam.api.debiased_model",
    "overlay": "dcam.cams.overlay",
    "read_image": "dcam.data.images",
    "road": "dcam.road",
}


def __getattr__(name: str) -> Any:
    return lazy.resolve(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
