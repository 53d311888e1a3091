"""Grad-CAM heatmaps that stay right on degraded photos.

The names in `__all__` are the public API; every submodule is private. They load on first use, so that
importing dcam does not import TensorFlow.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcam.data.images import read_image
    from dcam.errors import DcamError
    from dcam.explaining.any_classifier import grad_cam
    from dcam.models.debiased_model import DebiasedModel, Explanation, load
    from dcam.training.debiasing import debias

__version__ = "0.1.0"
__all__ = ["DcamError", "DebiasedModel", "Explanation", "debias", "grad_cam", "load", "read_image"]

_HOMES = {
    "DcamError": "dcam.errors",
    "DebiasedModel": "dcam.models.debiased_model",
    "Explanation": "dcam.models.debiased_model",
    "debias": "dcam.training.debiasing",
    "grad_cam": "dcam.explaining.any_classifier",
    "load": "dcam.models.debiased_model",
    "read_image": "dcam.data.images",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dcam' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
