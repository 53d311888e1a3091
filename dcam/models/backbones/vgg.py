"""VGG16. Its two sources were trained apart, and expect different inputs."""

import keras

from dcam.models.backbones.backbone import PROBE_FIRST, Backbone, application
from dcam.models.pretrained import KerasSource, Tensors, TimmSource, copy_dense_layers, keras_kernel

# The convolutions' places in timm's list of layers, which counts ReLUs and pools too.
_PLACES = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)


def _from_timm(model: keras.Model, tensor: Tensors) -> None:
    convolutions = (layer for layer in model.layers if isinstance(layer, keras.layers.Conv2D))
    for place, layer in zip(_PLACES, convolutions, strict=True):
        name = f"features.{place}"
        layer.set_weights([keras_kernel(tensor(f"{name}.weight")), tensor(f"{name}.bias")])
    copy_dense_layers(model, tensor, ["pre_logits.fc1", "pre_logits.fc2", "head.fc"])


VGG16 = Backbone(
    "vgg16",
    application(keras.applications.VGG16),
    (
        KerasSource(
            origin="keras-applications/vgg16/vgg16",
            scaling="caffe",
            size=224,
            licence="CC BY 4.0",
            md5="6d6bbae143d832006294945121d1f1fc",
            md5_with_head="64373286793e3c8b2b4e3219cbf3544b",
        ),
        TimmSource(
            origin="timm/vgg16.tv_in1k", scaling="torch", size=224, licence="BSD-3-Clause", convert=_from_timm
        ),
    ),
    last_frozen="block5_conv1",
    cam_layer="block5_conv3",
    quick={**PROBE_FIRST, "epochs": 3, "batch_size": 16, "learning_rate": 1e-3, "warm_up": 0.3},
)
