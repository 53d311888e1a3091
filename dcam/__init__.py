"""Grad-CAM heatmaps that stay right on degraded photos.

The names in `__all__` are the public API; every other submodule is private. They load on first use, so that
importing dcam does not import TensorFlow.
"""

from typing import TYPE_CHECKING, Any

from dcam import lazy

if TYPE_CHECKING:
    from dcam import road
    from dcam.data.images import read_image
    from dcam.errors import DcamError
    from dcam.explaining.any_classifier import grad_cam
    from dcam.models.debiased_model import CaptionExplanation, DebiasedModel, Explanation, load
    from dcam.training.debiasing import debias

__version__ = "0.1.0"
__all__ = [
    "CaptionExplanation",
    "DcamError",
    "DebiasedModel",
    "Explanation",
    "debias",
    "grad_cam",
    "load",
    "read_image",
    "road",
]

_HOMES = {
    "CaptionExplanation": "dcam.models.debiased_model",
    "DcamError": "dcam.errors",
    "DebiasedModel": "dcam.models.debiased_model",
    "Explanation": "dcam.models.debiased_model",
    "debias": "dcam.training.debiasing",
    "grad_cam": "dcam.explaining.any_classifier",
    "load": "dcam.models.debiased_model",
    "read_image": "dcam.data.images",
    "road": "dcam.road",
}


def __getattr__(name: str) -> Any:
    return lazy.resolve(__name__, _HOMES, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
