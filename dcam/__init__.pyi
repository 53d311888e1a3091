from . import road
from .api.debiased_model import DebiasedModel, load
from .api.debiaser import Debiaser
from .api.debiasing import debias
from .api.degrading import degrade
from .api.explanation import CaptionExplanation, Explanation, ValueExplanation
from .api.with_cam import with_cam
from .cams.grad_cam import grad_cam
from .cams.overlay import overlay
from .data.images import read_image
from .errors import DcamError
from .losses import CamLoss

__version__: str
__all__ = ["CamLoss", "CaptionExplanation", "DcamError", "DebiasedModel", "Debiaser", "Explanation"]
__all__ += [
    "ValueExplanation",
    "debias",
    "degrade",
    "grad_cam",
    "load",
    "overlay",
    "read_image",
    "road",
    "with_cam",
]
