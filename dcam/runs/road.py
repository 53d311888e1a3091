"""`dcam road`: the methods, ranked for one model and dataset."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcam.biases import Bias
from dcam.cams.explainer import Explainer
from dcam.cams.methods import CAMS
from dcam.data.dataset import Dataset, Photos
from dcam.errors import DcamError, check_choice
from dcam.features.live import pixels
from dcam.graph.grid import covering
from dcam.io.devices import announce_device, true_float32
from dcam.io.digest import digest
from dcam.io.files import read_arrays, write_arrays
from dcam.io.progress import line, log
from dcam.models.predictions import Predictions
from dcam.report import road as report
from dcam.road import removal
from dcam.road.attribution import METHODS, Attributor
from dcam.road.gain import train_gain
from dcam.road.guided import has_relu
from dcam.road.imputers import Imputer
from dcam.road.removal_curves import Curves, filler, verdicts
from dcam.road.scaled_classifier import ScaledClassifier
from dcam.runs.folder import open_run
from dcam.runs.identity import photos_fingerprint
from dcam.runs.model_spec import ModelSpec
from dcam.runs.splits import choose
from dcam.runs.targets import is_guessing

_BLOCK, _GAIN_PHOTOS = 64, 256
_DEFAULT_METHODS = ("gradcam", "gradcam++", "layercam", *METHODS)


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of `dcam road` that decide its results."""

    methods: Sequence[str] = _DEFAULT_METHODS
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


def _usable_methods(
    methods: Sequence[str], scaled_model: ScaledClassifier
) -> tuple[Sequence[str], list[str]]:
    """The methods to run, and a note if any is left out. One that the user named never is."""
    unguided = [name for name in methods if not name.startswith("gb")]
    if len(unguided) == len(methods) or has_relu(scaled_model.classifier.graph):
        return methods, []
    cause = "model has no ReLU, so Guided Backprop (the gb methods)"
    if methods is not _DEFAULT_METHODS:
        raise DcamError(f"--methods: the {cause} is not defined for it")
    return unguided, [f"The {cause} is left out."]


def _chance_notes(spec: ModelSpec, scaled_model: ScaledClassifier, photos: Photos, bias: Bias) -> list[str]:
    """Removing pixels tells nothing of a model that cannot classify the whole, clean photos."""
    batches = (pixels(photos, rows, bias, 0.0) for rows in scaled_model.batches(len(photos)))
    answers = Predictions(
        np.concatenate([scaled_model.probabilities(batch) for batch in batches]), np.empty(0)
    )
    if not is_guessing(spec, answers, photos):
        return []
    return [f"The model scores near chance on clean photos, so this ranking means little. {spec.advice}"]


@true_float32()
def rank(spec: ModelSpec, dataset: Dataset, bias: Bias, level: float, options: Options, out: Path) -> Curves:
    """Works through the photos in blocks, each of which leaves a file to resume from."""
    if not spec.task.classifies:
        raise DcamError(f"ROAD tests classifiers, but this model gives {spec.task.outputs}")
    if not dataset.has_labels:
        raise DcamError(
            f"{dataset.name}: has no class folders or labels, and ROAD follows each photo's label"
        )
    network, model = spec.network, spec.network.classifier()
    photos = choose(dataset, ["test"], spec, options.test_photos)
    photos, size = photos.take(labelled(photos)), network.image_size
    scaled_model = ScaledClassifier(model, np.zeros((1, *size, 3)), "none")
    attributor = Attributor(scaled_model, "probability", options.steps, options.copies)
    methods, notes = _usable_methods(options.methods, scaled_model)
    if bias.has_clean_photos:
        notes += _chance_notes(spec, scaled_model, photos, bias)
    settings = {
        "command": "road",
        "data_fingerprint": dataset.fingerprint,
        "weights_fingerprint": digest(*model.get_weights()),
        "classes": spec.classes,
        "bias": bias.name if level else None,
        "level": level,
        **vars(options),
        "image_size": list(size),
        **spec.feeding.parts,
        **spec.choices,
        "photos_fingerprint": photos_fingerprint([photos]),
    }
    title = f"{spec.variant} (from {spec.backbone})" if spec.variant else spec.backbone
    description: dict[str, Any] = {"data": dataset.name, "model": title, "notes": notes}
    description |= {"weights": spec.weights_name, "weights_source": spec.weights_source}
    with open_run(out, settings, description, network.probe()) as folder:
        announce_device()
        for note in notes:
            log.warning("%s", note)
        imputer: str | Imputer = options.imputer
        if imputer == "gain":
            known = choose(dataset, ["train"], spec, _GAIN_PHOTOS)
            with folder.timing("gain"):
                imputer = train_gain(
                    pixels(known, np.arange(len(known)), bias, level) / 255, seed=options.seed
                )
        cams = {
            name: Explainer(scaled_model.classifier, network.mapped_part, method=name)
            for name in methods
            if name in CAMS
        }
        blocks = np.array_split(np.arange(len(photos)), -(-len(photos) // _BLOCK))
        files = [out / "work" / f"block{number}.npz" for number in range(len(blocks))]
        for number, (rows, file) in enumerate(zip(blocks, files, strict=True)):
            if file.exists():
                continue
            line(f"Block {number + 1} of {len(blocks)}, {len(rows)} photos")
            images, labels = pixels(photos, rows, bias, level), photos.labels[rows, 0]
            seed = options.seed * len(blocks) + number
            with folder.timing("attribution"):
                maps = {
                    name: covering(cam(images, labels), size, network.cam_box) for name, cam in cams.items()
                }
                maps |= attributor.maps(images, labels, [name for name in methods if name in METHODS], seed)
            with folder.timing("removal"):
                found = verdicts(scaled_model, images, labels, maps, options.fractions, imputer, seed)
            write_arrays(file, found | {f"first/{name}": each[:1] for name, each in maps.items()})
        saved = [read_arrays(file) for file in files]
        joined = {
            name: np.concatenate([block[name] for block in saved]) for name in saved[0] if "/" not in name
        }
        curves = Curves(options.fractions, joined)
        first = {name.removeprefix("first/"): each for name, each in saved[0].items() if "/" in name}
        image = pixels(photos, np.arange(1), bias, level) / 255
        where = bias.describe(level) if level else "clean"
        report.write_ranking(out, curves, folder.record, where, image, first, filler(imputer, options.seed))
    return curves
