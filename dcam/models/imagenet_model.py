"""`imagenet:BACKBONE`: a backbone under its own 1,000-class head, which needs no training."""

from dcam.errors import check_choice
from dcam.models.backbones.backbone import Backbone, StartingWeights
from dcam.models.heads import taped_head
from dcam.models.network import Network, output_grid
from dcam.registries import BACKBONES

PREFIX = "imagenet:"


def backbone_named(model: object) -> Backbone | None:
    """The backbone that a `--model` of the form `imagenet:BACKBONE` names; None for any other model."""
    if not isinstance(model, str) or not model.startswith(PREFIX):
        return None
    check_choice("model", model, [PREFIX + name for name in BACKBONES])
    return BACKBONES[model.removeprefix(PREFIX)]


def imagenet_network(
    backbone: Backbone, weights: StartingWeights, image_size: int | None = None, method: str = "gradcam"
) -> Network:
    trunk, tail, graph, mapped = backbone.with_head(weights, image_size)
    grid = output_grid(trunk, tail)
    assert grid, "every backbone's CAM layer is a grid"
    return Network(trunk, tail, taped_head(graph, mapped, grid, "softmax", method), "softmax")
