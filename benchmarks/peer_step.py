"""The deep recipe's training step in PyTorch and timm. `deep_step.py` starts it in its own environment.

It reads one line of JSON with the recipe's sizes. For each further line it takes a step, and prints the
seconds. It has the frozen ResNet18 with its batch norms folded, the adapters, the teacher's last block on
stored features, the closed-form map, the three losses and Muon. It lacks the front end, which favours it.
"""

import copy
import functools
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import timm
import torch
from timm.optim import muon
from torch import nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval


class Adapter(nn.Module):
    def __init__(self, channels: int, width: int, code_units: int) -> None:
        super().__init__()
        self.down, self.up = (
            nn.Conv2d(channels, width, 1, bias=False),
            nn.Conv2d(width, channels, 1, bias=False),
        )
        self.middle, self.scale = (
            nn.Conv2d(width, width, 3, padding=1),
            nn.Linear(code_units, width, bias=False),
        )

    def forward(self, block: torch.Tensor, code: torch.Tensor) -> torch.Tensor:
        narrow = self.down(block)
        return block + self.up((narrow + self.middle(narrow).relu()) * self.scale(code)[:, :, None, None])


def frozen_resnet(classes: int) -> Any:
    model = timm.create_model("resnet18", num_classes=classes).eval()
    for part in list(model.modules()):
        for convolution, norm in (("conv1", "bn1"), ("conv2", "bn2"), ("0", "1")):
            if isinstance(getattr(part, norm, None), nn.BatchNorm2d):
                setattr(part, convolution, fuse_conv_bn_eval(getattr(part, convolution), getattr(part, norm)))
                setattr(part, norm, nn.Identity())
    return model.requires_grad_(False).to(memory_format=torch.channels_last)


def grad_cam(
    activations: torch.Tensor, logits: torch.Tensor, labels: torch.Tensor, head: Any
) -> torch.Tensor:
    own = functional.one_hot(labels, logits.shape[1])
    weights = (own - logits.masked_fill(own > 0, -1e9).softmax(1)) @ head.weight
    cams = torch.einsum("nkhw,nk->nhw", activations, weights).relu()
    return cams / cams.amax((1, 2), keepdim=True).clamp_min(1e-12)


def training_step(sizes: dict[str, Any]) -> Callable[[], float]:
    count, side, model = sizes["batch"], sizes["side"], frozen_resnet(sizes["classes"])
    blocks = [*model.layer1, *model.layer2, *model.layer3, *model.layer4]
    teacher, first = copy.deepcopy(blocks[-1]), len(blocks) - len(sizes["adapters"])
    adapters = nn.ModuleList(Adapter(*each, sizes["code"]) for each in sizes["adapters"])
    adapters.to(memory_format=torch.channels_last)
    # PyTorch's own Muon takes only matrices, and timm's takes convolutions too.
    optimizer = muon.Muon(adapters.parameters(), lr=1e-6, ns_steps=4)
    # It orthogonalises in bfloat16, which is very slow on a processor without that type.
    muon.zeropower_via_newtonschulz = functools.partial(muon.zeropower_via_newtonschulz, dtype=torch.float32)
    photos, stored = (
        torch.rand(count, *shape).contiguous(memory_format=torch.channels_last)
        for shape in ((3, side, side), (512, side // 32, side // 32))
    )
    labels, code = torch.randint(sizes["classes"], (count,)), torch.rand(count, sizes["code"])
    unbiased_cams = torch.rand(count, side // 32, side // 32)

    def loss() -> torch.Tensor:
        with torch.no_grad():
            target = teacher(stored).float()
            x = model.maxpool(model.act1(model.conv1(photos)))
        for number, block in enumerate(blocks):
            x = adapters[number - first](block(x), code) if number >= first else block(x)
        x = x.relu().float()
        logits = model.fc(x.mean((2, 3)))
        maps = (each.flatten(1).float() for each in (grad_cam(x, logits, labels, model.fc), unbiased_cams))
        correlation = functional.cosine_similarity(
            *(each - each.mean(1, keepdim=True) for each in maps)
        ).mean()
        feature_error = functional.mse_loss(x, target) / target.square().mean()
        return functional.cross_entropy(logits, labels) + 200 * (1 - correlation) + 1000 * feature_error

    forward = torch.compile(loss) if sizes["compile"] else loss

    def step() -> float:
        with torch.autocast("cpu", torch.bfloat16, enabled=sizes["precision"] == "mixed_bfloat16"):
            total = forward()
        optimizer.zero_grad()
        total.backward()
        optimizer.step()
        return total.item()

    return step


if __name__ == "__main__":
    step = training_step(json.loads(input()))
    for _ in sys.stdin:
        start = time.perf_counter()
        step()
        print(time.perf_counter() - start, flush=True)
