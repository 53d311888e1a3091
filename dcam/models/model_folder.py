"""The saved form of a model: one folder, which names no path outside itself."""

import dataclasses
import hashlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras

from dcam.data.dataset import TASK_NAMES
from dcam.errors import DcamError, some
from dcam.layers.channel_weights import METHODS
from dcam.models import interface
from dcam.models.keras_files import load_keras, refuse_saved_model
from dcam.models.network import Network, Weights
from dcam.schema import NUMBER
from dcam.storage import new_folder, numbered, read_arrays, read_versioned, write_arrays, write_json
from dcam.version import __version__

# Version 2 adds captioners. 3 adds `interface`, and a level head that reads the photo. 4 adds a
# captioner's steady maps. The lowest that will do is written.
FORMAT, VERSION = "dcam-model", 4
CARD, MODEL, TEACHER = "model.json", "model.keras", "teacher.npz"
_BIAS = {"name": str, "levels?": [NUMBER]}
_SHAPE = {
    "task": TASK_NAMES,
    "classes": [str],
    "bias": {**_BIAS, "biases?": [_BIAS], "measured?": [{"*": NUMBER}]},
    "variant": str,
    "method": set(METHODS),
    "mean_cam": [[NUMBER]],
    "provenance": {
        "weights": str,
        "weights_source?": dict | None,
        "preset": str,
        "settings": {"backbone": str, "data_fingerprint": str | None},
    },
    "interface?": interface.SHAPE,
    "files": {"*": str},
}


@dataclasses.dataclass(frozen=True)
class Card:
    """What a model's weights do not tell."""

    task: str
    classes: list[str]
    bias: dict[str, Any]
    variant: str
    method: str
    mean_cam: list[list[float]]
    """The mean Unbiased-CAM of the training photos. Empty for a published model, which dcam did not train."""
    provenance: dict[str, Any]
    interface: dict[str, Any] | None = None
    """The fields of an `Interface`, if the model began as a user's own."""

    @property
    def bias_components(self) -> list[dict[str, Any]]:
        return self.bias.get("biases", [self.bias])


def save(folder: Path, model: keras.Model, card: Card, teacher: Weights | None) -> None:
    """`teacher` is the teacher's tail and head; its trunk is the model's own."""
    with new_folder(folder) as draft:
        model.save(draft / MODEL)
        if teacher is not None:
            write_weights(draft / TEACHER, teacher)
        files = {file.name: _checksum(file) for file in sorted(draft.iterdir())}
        header = {"format": FORMAT, "version": _version(model, card), "dcam": __version__}
        facts = {name: value for name, value in dataclasses.asdict(card).items() if value is not None}
        write_json(draft / CARD, {**header, **facts, "files": files})


def _version(model: keras.Model, card: Card) -> int:
    if card.task == "caption" and model.get_layer("head").layers[-1].steady_maps:
        return 4
    if card.interface or Network.of(model).reads_level_from_photo:
        return 3
    return 2 if card.task == "caption" else 1


def locate(path: Path) -> Path:
    """A model folder, or the one inside a folder that `dcam train` wrote."""
    for folder in (path, path / "model"):
        if (folder / CARD).is_file():
            return folder
    if not path.exists():
        raise DcamError(f"{path}: no such model folder or file")
    refuse_saved_model(path)
    if inside := sorted(card.parent for card in path.glob(f"models/*/*/{CARD}")):
        raise DcamError(f"{path}: is a study; name one of its models: {some(inside, 12)}")
    raise DcamError(f"{path}: not a dcam model folder (it has no {CARD}); `dcam train` makes one")


def read(folder: Path) -> tuple[keras.Model, Card, Weights | None]:
    keys = tuple(field.name for field in dataclasses.fields(Card))
    content = read_versioned(folder / CARD, FORMAT, VERSION, _SHAPE)
    files: Mapping[str, str] = content["files"]
    for name in {MODEL} | ({TEACHER} & set(files)):
        if not (folder / name).is_file() or _checksum(folder / name) != files.get(name):
            raise DcamError(f"{folder / name}: missing or damaged; copy the whole model folder again")
    teacher = read_weights(folder / TEACHER) if TEACHER in files else None
    model, card = load_keras(folder / MODEL), Card(**{key: content[key] for key in keys if key in content})
    if cause := _mismatch(model, card):
        raise DcamError(f"{folder / CARD}: damaged; {cause}")
    return model, card, teacher


def _mismatch(model: keras.Model, card: Card) -> str | None:
    """How the card contradicts the model that it describes, if it does."""
    shapes = {name: output.shape[1:] for name, output in zip(model.output_names, model.outputs, strict=True)}
    if ("words" in shapes) != (card.task == "caption"):
        return f"its task is {card.task}, but the model's is not"
    count = shapes["probabilities"][0]
    if card.task == "caption":
        count = model.get_layer("head").layers[-1].vocabulary_size
    if len(card.classes) != count:
        return f"it names {len(card.classes)} classes, but the model scores {count}"
    if card.interface and max(2, math.prod(card.interface["output_shape"])) != count:
        return f"its interface does not return {count} classes, as the model does"
    height, width = shapes["cam"]
    if card.mean_cam and [len(row) for row in card.mean_cam] != [width] * height:
        return f"its mean_cam is not {height} by {width}, as the model's maps are"
    if "bias_level" in shapes and math.prod(shapes["bias_level"]) != len(card.bias_components):
        return "its biases are not those whose levels the model predicts"
    return None


def write_weights(path: Path, weights: Weights) -> None:
    write_arrays(path, numbered(weights))


def read_weights(path: Path) -> Weights:
    return list(read_arrays(path).values())


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
