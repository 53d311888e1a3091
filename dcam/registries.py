"""What a user can choose by name. A new one is a file and a line here, and the help then lists it."""

from dcam.lazy import Registry

# The default is the first that suits the data and the other flags.
RECIPES = Registry(
    deep="dcam.recipes.deep:DeepSettings",
    full="dcam.recipes.full:FullSettings",
    paper="dcam.recipes.paper:PaperSettings",
)
BACKBONES = Registry(
    inception_v3="dcam.models.backbones.inception:INCEPTION_V3",
    vgg16="dcam.models.backbones.vgg:VGG16",
    resnet50="dcam.models.backbones.resnet:RESNET50",
    xception="dcam.models.backbones.inception:XCEPTION",
    resnet50_v15="dcam.models.backbones.resnet:RESNET50_V15",
    resnet18="dcam.models.backbones.resnet:RESNET18",
    mobilenet_v3_small="dcam.models.backbones.mobile:MOBILENET_V3_SMALL",
    efficientnet_b0="dcam.models.backbones.mobile:EFFICIENTNET_B0",
    vit_base="dcam.models.backbones.vit:VIT_BASE",
    dinov2_small="dcam.models.backbones.vit:DINOV2_SMALL",
)
# These weigh the activations by a gradient, so they can be trained and served.
GRADIENT_CAMS = Registry(
    {
        "gradcam": "dcam.layers.channel_weights:grad_cam",
        "gradcam++": "dcam.layers.channel_weights:grad_cam_plus_plus",
        "xgradcam": "dcam.layers.channel_weights:xgrad_cam",
        "hirescam": "dcam.layers.channel_weights:hires_cam",
        "layercam": "dcam.layers.channel_weights:layer_cam",
    }
)
OTHER_CAMS = Registry(
    scorecam="dcam.cams.score_cam:METHOD",
    eigencam="dcam.cams.eigen_cam:METHOD",
    ablationcam="dcam.cams.ablation_cam:METHOD",
)
FORMATS = Registry(
    saved_model="dcam.export.saved_model:SavedModel",
    litert="dcam.export.litert:LiteRT",
    onnx="dcam.export.onnx_file:Onnx",
    keras="dcam.export.keras_file:KerasFile",
)
