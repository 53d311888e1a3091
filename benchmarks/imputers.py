"""Times `dcam.road.impute` against Quantus and pytorch-grad-cam, one core against one core.

    make bench-road

Each imputes the same images at ROAD's seven fractions, with noise. The error is against Quantus' direct
solve without noise. docs/speed.md has the outcome.
"""

import os
import sys
import time
from collections.abc import Callable
from unittest import mock

SIZES = {224: 2, 32: 40}  # Images at each side.
ROUNDS = 3


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # Before any library counts the cores.
    for name in ("torchvision", "torchvision.transforms", "torchvision.transforms.functional"):
        sys.modules[name] = mock.MagicMock()
    import numpy as np
    import torch
    from pytorch_grad_cam.metrics.road import NoisyLinearImputer
    from quantus.functions.perturb_func import noisy_linear_imputation

    import dcam
    from dcam.road import removal

    def quantus(image: np.ndarray, keep: np.ndarray, noise: float) -> np.ndarray:
        planes = noisy_linear_imputation(image.transpose(2, 0, 1).copy(), np.flatnonzero(~keep), noise)
        return planes.transpose(1, 2, 0)

    def grad_cam(image: np.ndarray, keep: np.ndarray, noise: float) -> np.ndarray:
        planes = torch.from_numpy(image.transpose(2, 0, 1).copy())
        return (
            NoisyLinearImputer(noise)(planes, torch.from_numpy(np.float32(keep))).numpy().transpose(1, 2, 0)
        )

    def seconds(impute: Callable[[np.ndarray, np.ndarray], object]) -> float:
        start = time.perf_counter()
        for keep in masks:
            impute(images, keep)
        return (time.perf_counter() - start) / len(masks) / len(images)

    def one_by_one(peer: Callable[..., np.ndarray], noise: float = 0.01) -> Callable[..., np.ndarray]:
        return lambda images, keep: np.stack([peer(*pair, noise) for pair in zip(images, keep, strict=True)])

    print("| Side | Masks | dcam, ms | Quantus, ms | pytorch-grad-cam, ms | Against the faster | Error |")
    rng = np.random.default_rng(0)
    for side, count in SIZES.items():
        coarse = (removal.upsampled(rng.random((count, 9, 9)), (side, side)) for _ in range(3))
        images = np.float32(0.6 * np.stack(list(coarse), axis=3) + 0.4 * rng.random((count, side, side, 3)))
        for kind, control in (("CAM-shaped", "smooth_random"), ("scattered", "random")):
            ranks = removal.ranks(removal.control(control, count, (side, side), rng), (side, side), rng)
            masks = [removal.kept(ranks, fraction, "morf") for fraction in removal.FRACTIONS[1:]]
            error = max(
                np.abs(dcam.road.impute(images, k, 0) - one_by_one(quantus, 0)(images, k)).max()
                for k in masks
            )
            imputers = (dcam.road.impute, one_by_one(quantus), one_by_one(grad_cam))
            times = np.array([[seconds(each) for each in imputers] for _ in range(ROUNDS)])
            ratio = np.median(times[:, 1:].min(axis=1) / times[:, 0])
            cells = " | ".join(f"{1000 * each:.2f}" for each in np.median(times, axis=0))
            print(f"| {side} | {kind} | {cells} | {ratio:.0f}× | {error:.0e} |", flush=True)


if __name__ == "__main__":
    main()
