"""Measures PR AUC's intervals with many classes, and the memory of `explain` on huge photos.

    python benchmarks/large_inputs.py [--photos=2000] PHOTO

PHOTO is enlarged to 40 megapixels, and twenty copies are explained with imagenet:resnet18.
"""

import functools
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from dcam import metrics
from dcam.commands.script import Script
from dcam.errors import DcamError
from dcam.metrics.intervals import Bootstrap

_CLASSES = 1000


def plain_pr_auc(probabilities: np.ndarray, truth: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """A running count over all photos for each class, with all resamples at once."""
    area = np.zeros(len(draws))
    for scores, positive in zip(probabilities.T, truth.T, strict=True):
        order = np.argsort(-scores, kind="stable")
        ranked, hits, counts = -scores[order], positive[order], draws[:, order]
        ends = np.searchsorted(ranked, ranked[hits], side="right") - 1
        found = counts[:, hits].cumsum(axis=1)[:, hits.cumsum()[ends] - 1]
        area += (counts[:, hits] * (found / np.maximum(counts.cumsum(axis=1)[:, ends], 1))).sum(axis=1)
    return area / (draws @ truth.sum(axis=1).astype(float))


def time_pr_auc(photos: int) -> None:
    rng, bootstrap = np.random.default_rng(0), Bootstrap(photos)
    truth = np.arange(photos)[:, None] % _CLASSES == np.arange(_CLASSES)
    for lead in (4.0, 0.0):  # A good model, and one that guesses.
        scores, values, seconds = np.float32(rng.normal(size=truth.shape) + lead * truth), [], []
        for make in (functools.partial(functools.partial, plain_pr_auc), metrics.PrAuc):
            start = time.perf_counter()
            values.append(bootstrap.replicates(make(scores, truth)))
            seconds.append(time.perf_counter() - start)
        gap, ratio = np.abs(values[0] - values[1]).max(), seconds[0] / seconds[1]
        print(
            f"PR AUC {values[1][0]:.2f}: {seconds[1]:.2f} s, {ratio:.0f} times as fast; largest gap {gap:.0e}"
        )


def measure_explain(photo: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "photos")).mkdir()
        Image.open(photo).convert("RGB").resize((7744, 5168)).save(folder / "0.jpg")
        for number in range(1, 20):
            shutil.copy(folder / "0.jpg", folder / f"{number}.jpg")
        command = ["explain", "--model=imagenet:resnet18", f"--out={scratch}/out", str(folder)]
        subprocess.run([sys.executable, "-m", "dcam", *command], check=True, capture_output=True)
    print(
        f"explain: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9:.2f} GB at the most"
    )


def main() -> None:
    script = Script(__doc__, None)
    script.flag("photos", int, "How many photos PR AUC is for.", 2000, lower_bound=_CLASSES)

    def measure(photos: int) -> None:
        if len(script.arguments) != 1:
            raise DcamError("name one photo")
        time_pr_auc(photos)
        measure_explain(script.arguments[0])

    script.run(measure, takes_arguments=True, tensorflow=False)


if __name__ == "__main__":
    main()
