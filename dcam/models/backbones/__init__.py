"""The built-in backbones. A new one is a `Backbone` in its family's file, and an entry in `BACKBONES`."""

from dcam.models.backbones.backbone import SOURCE_NAMES, Backbone, StartingWeights
from dcam.models.backbones.inception import INCEPTION_V3, XCEPTION
from dcam.models.backbones.mobile import EFFICIENTNET_B0, MOBILENET_V3_SMALL
from dcam.models.backbones.resnet import RESNET18, RESNET50, RESNET50_V15
from dcam.models.backbones.vgg import VGG16
from dcam.models.backbones.vit import DINOV2_SMALL, VIT_BASE

_PAPERS = (INCEPTION_V3, VGG16, RESNET50, XCEPTION)
_OTHERS = (RESNET50_V15, RESNET18, MOBILENET_V3_SMALL, EFFICIENTNET_B0, VIT_BASE, DINOV2_SMALL)
BACKBONES = {each.name: each for each in (*_PAPERS, *_OTHERS)}
__all__ = ["BACKBONES", "SOURCE_NAMES", "Backbone", "StartingWeights"]
