"""The CAM methods by name."""

import functools

from dcam.cams.context import Method
from dcam.cams.gradients import gradient_cam
from dcam.errors import DcamError, check_choice
from dcam.registries import GRADIENT_CAMS, OTHER_CAMS

CAMS = {**{name: Method(functools.partial(gradient_cam, name)) for name in GRADIENT_CAMS}, **OTHER_CAMS}


def require_trainable(method: str) -> None:
    """Only a map that one forward and one backward pass make can be a differentiable output of a model."""
    if method in OTHER_CAMS:
        raise DcamError(
            f"method {method} cannot be trained, evaluated or served; it is for explain, road and grad_cam. "
            f"Choose from {', '.join(GRADIENT_CAMS)}"
        )
    check_choice("method", method, GRADIENT_CAMS)
