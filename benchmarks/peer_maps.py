"""Compares the newer backbones and CAM methods with timm, transformers and pytorch-grad-cam.

    make bench-peers FLAGS=--data=IMAGENETTE_FOLDER

Both sides get the same weights, pixels and layer, and explain the logit of the class that PyTorch predicts.
"""

from pathlib import Path
from typing import Any

from dcam.commands.script import Script

_SOURCES = {
    "resnet18": "resnet18.a1_in1k",
    "mobilenet_v3_small": "mobilenetv3_small_100.lamb_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
    "inception_v3": "inception_v3.tv_in1k",
    "vgg16": "vgg16.tv_in1k",
}
_MAPS = [("vit_base", "gradcam"), *(("resnet18", name) for name in ("scorecam", "eigencam", "ablationcam"))]


def _peer(name: str) -> Any:
    import timm
    import torch
    import transformers

    if name in _SOURCES:
        return timm.create_model(_SOURCES[name], pretrained=True).eval()
    inner = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    inner.register_forward_hook(lambda module, inputs, outputs: outputs.logits)
    return torch.nn.Sequential(inner).eval()


def _scaled(name: str, images: Any) -> Any:
    import numpy as np
    import torch

    from dcam.layers.input_scaling import SCALINGS
    from dcam.registries import BACKBONES

    centre, spread = SCALINGS[BACKBONES[name].sources[-1].scaling]
    return torch.tensor(np.float32((images - np.array(centre)) / spread)).permute(0, 3, 1, 2)


def _peer_maps(name: str, method: str, inputs: Any) -> tuple[Any, Any]:
    """The classes, and their maps at the layer's own resolution."""
    import pytorch_grad_cam as peer
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    model = _peer(name)
    classes = model(inputs).argmax(1).numpy()
    kinds = {"gradcam": peer.GradCAM, "scorecam": peer.ScoreCAM, "eigencam": peer.EigenCAM}
    if name == "vit_base":
        layer = [module for path, module in model.named_modules() if path.endswith("layernorm_before")][-1]
        cam = kinds[method](model, [layer], lambda x: x[:, 1:].unflatten(1, (14, 14)).permute(0, 3, 1, 2))
    else:
        cam = kinds.get(method, peer.AblationCAM)(model, [model.layer4[-1]])
    side = 14 if name == "vit_base" else 7
    cam.get_target_width_height = lambda _: (side, side)
    return classes, cam(inputs, [ClassifierOutputTarget(number) for number in classes])


def compare(data: str, photos: int, mapped: int) -> None:
    import numpy as np
    import torch
    import transformers

    import dcam
    from dcam.data.feeding import BUILT_IN
    from dcam.data.imagenet import NAMES
    from dcam.metrics import pcc
    from dcam.registries import BACKBONES
    from dcam.runs.model_choice import ModelChoice

    files = sorted(Path(data, "val").glob("*/*"))
    files = [files[n] for n in np.linspace(0, len(files) - 1, photos).astype(int)]
    images = np.stack([BUILT_IN.pixels(dcam.read_image(file), (224, 224)) for file in files])
    truth = np.array([list(NAMES).index(file.parent.name) for file in files])
    print("| Backbone | Right in dcam | In its source | Largest gap in a probability |")
    for name in (*list(_SOURCES)[1:], "vit_base"):
        mine, model = ModelChoice(f"imagenet:{name}", weights=BACKBONES[name].sources[-1].name), _peer(name)
        classifier = mine.spec_without_data().network.classifier()
        sized = np.stack([BUILT_IN.pixels(each, classifier.input_shape[1:3]) for each in images])
        ours = classifier.predict(sized, batch_size=16, verbose=0)
        with torch.no_grad():
            theirs = torch.cat([model(x).softmax(1) for x in _scaled(name, sized).split(16)]).numpy()
        right = " | ".join(f"{(each.argmax(1) == truth).mean():.3f}" for each in (ours, theirs))
        print(f"| {name} | {right} | {np.abs(ours - theirs).max():.1e} |", flush=True)

    images = images[np.linspace(0, photos - 1, mapped).astype(int)]
    backbone = BACKBONES["dinov2_small"]
    trunk, tail = backbone.trunk_and_tail(backbone.starting_weights("imagenet"))
    with torch.no_grad():
        dino = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small")
        tokens = dino(_scaled("dinov2_small", images)).last_hidden_state[:, 1:].numpy()
    gap = np.abs(tail(trunk(images)).numpy().reshape(tokens.shape) - tokens).max() / np.abs(tokens).max()
    print(f"dinov2_small's patch tokens differ by at most {gap:.1e} of the largest")

    print("| Backbone | Method | Correlation, mean | Least |")
    for name, method in _MAPS:
        classes, theirs = _peer_maps(name, method, _scaled(name, images))
        ours = dcam.grad_cam(dcam.load(f"imagenet:{name}"), images, classes, score="logit", method=method)
        correlations = pcc(ours, theirs)
        print(f"| {name} | {method} | {correlations.mean():.4f} | {correlations.min():.4f} |", flush=True)
        if (correlations < 0.99).any():
            print("Each photo:", correlations.round(3))


if __name__ == "__main__":
    script = Script(__doc__, None)
    script.flag("data", str, "ImageNette's folder, with val/ inside.", required=True)
    script.flag("photos", int, "How many photos are named.", 200)
    script.flag("mapped", int, "How many of those are mapped. Score-CAM runs 512 times on each.", 10)
    script.run(compare)
