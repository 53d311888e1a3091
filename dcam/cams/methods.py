"""The CAM methods. A new one is a function of a `Context` in a file of its own, and an entry here."""

import functools

from dcam.cams.ablation_cam import ablation_cam
from dcam.cams.context import Method
from dcam.cams.eigen_cam import eigen_cam
from dcam.cams.gradients import gradient_cam
from dcam.cams.score_cam import score_cam
from dcam.errors import DcamError, check_choice
from dcam.layers import channel_weights

CAMS = {
    **{name: Method(functools.partial(gradient_cam, name)) for name in channel_weights.METHODS},
    "scorecam": Method(score_cam, takes_any_size=False),
    "eigencam": Method(eigen_cam, needs_head=False, takes_any_size=False),
    "ablationcam": Method(ablation_cam),
}


def require_trainable(method: str) -> None:
    """Only a map that one forward and one backward pass make can be a differentiable output of a model."""
    if method in CAMS.keys() - channel_weights.METHODS.keys():
        raise DcamError(
            f"method {method} cannot be trained, evaluated or served; it is for explain, road and grad_cam. "
            f"Choose from {', '.join(channel_weights.METHODS)}"
        )
    check_choice("method", method, channel_weights.METHODS)
