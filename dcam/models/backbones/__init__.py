"""The built-in backbones. A new one is a `Backbone` in its family's file, and an entry in `BACKBONES`."""

from dcam.models.backbones.backbone import Backbone, StartingWeights
from dcam.models.backbones.inception import INCEPTION_V3, XCEPTION
from dcam.models.backbones.resnet import RESNET18, RESNET50, RESNET50_V15
from dcam.models.backbones.vgg import VGG16

BACKBONES = {each.name: each for each in (INCEPTION_V3, VGG16, RESNET50, XCEPTION, RESNET50_V15, RESNET18)}
__all__ = ["BACKBONES", "Backbone", "StartingWeights"]
