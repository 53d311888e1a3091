"""`dcam road`: the methods, ranked for one model and dataset."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dcam.biases import Bias
from dcam.data.dataset import Dataset, Photos
from dcam.data.features import pixels
from dcam.errors import DcamError, check_choice
from dcam.explaining.any_classifier import grad_cam
from dcam.progress import line
from dcam.report import road as report
from dcam.road import removal
from dcam.road.attribution import CAMS, METHODS, Attributor
from dcam.road.gain import train_gain
from dcam.road.imputers import Imputer
from dcam.road.judge import Judge
from dcam.road.removal_curves import Curves, filler, verdicts
from dcam.storage import digest, read_arrays, write_arrays
from dcam.training.parts import choose
from dcam.training.run_folder import open_run
from dcam.training.subjects import Subject

_BLOCK, _GAIN_PHOTOS = 64, 256


@dataclasses.dataclass(frozen=True)
class Options:
    methods: Sequence[str] = ("gradcam", "gradcam++", "layercam", *METHODS)
    fractions: Sequence[float] = removal.FRACTIONS
    imputer: str = "linear"
    test_photos: int = 0
    steps: int = 50
    copies: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("imputer", self.imputer, ("linear", "fixed", "gain"))
        for method in self.methods:
            check_choice("method", method, [*CAMS, *METHODS])


def labelled(photos: Photos) -> np.ndarray:
    """The positions of the photos that have a label. Of several, ROAD follows the first."""
    return np.flatnonzero(photos.labels[:, 0] >= 0)


def rank(subject: Subject, dataset: Dataset, bias: Bias, level: float, options: Options, out: Path) -> Curves:
    """Works through the photos in blocks, each of which leaves a file to resume from."""
    if subject.task == "caption":
        raise DcamError("ROAD tests classifiers, but this model writes captions")
    network, model = subject.network, subject.network.classifier()
    photos = choose(dataset, ["test"], subject, options.test_photos)
    photos, size = photos.take(labelled(photos)), network.image_size
    judge = Judge(model, np.zeros((1, *size, 3)), "none")
    attributor = Attributor(judge, "probability", options.steps, options.copies)
    settings = {
        "command": "road",
        "data_fingerprint": dataset.fingerprint,
        "weights_fingerprint": digest(*model.get_weights()),
        "classes": subject.classes,
        "bias": bias.name if level else None,
        "level": level,
        **vars(options),
    }
    description = {"data": dataset.name, "model": subject.backbone}
    description |= {"weights": subject.weights, "weights_source": subject.weights_source}
    with open_run(out, settings, description) as folder:
        imputer: str | Imputer = options.imputer
        if imputer == "gain":
            known = choose(dataset, ["train"], subject, _GAIN_PHOTOS)
            with folder.timing("gain"):
                imputer = train_gain(
                    pixels(known, np.arange(len(known)), bias, level, size) / 255, seed=options.seed
                )
        blocks = np.array_split(np.arange(len(photos)), -(-len(photos) // _BLOCK))
        files = [out / "work" / f"block{number}.npz" for number in range(len(blocks))]
        for number, (rows, file) in enumerate(zip(blocks, files, strict=True)):
            if file.exists():
                continue
            line(f"Block {number + 1} of {len(blocks)}, {len(rows)} photos")
            images, labels = pixels(photos, rows, bias, level, size), photos.labels[rows, 0]
            seed = options.seed * len(blocks) + number
            with folder.timing("attribution"):
                maps = {
                    name: grad_cam(model, images, labels, method=name)
                    for name in options.methods
                    if name in CAMS
                }
                maps |= attributor.maps(
                    images, labels, [name for name in options.methods if name in METHODS], seed
                )
            with folder.timing("removal"):
                found = verdicts(judge, images, labels, maps, options.fractions, imputer, seed)
            write_arrays(file, found | {f"first/{name}": each[:1] for name, each in maps.items()})
        parts = [read_arrays(file) for file in files]
        joined = {
            name: np.concatenate([part[name] for part in parts]) for name in parts[0] if "/" not in name
        }
        curves = Curves(options.fractions, joined)
        first = {name.removeprefix("first/"): each for name, each in parts[0].items() if "/" in name}
        image = pixels(photos, np.arange(1), bias, level, size) / 255
        where = bias.describe(level) if level else "clean"
        report.write_ranking(out, curves, folder.record, where, image, first, filler(imputer, options.seed))
    return curves
