"""The saved form of a model: one folder, which names no path outside itself."""

import dataclasses
import hashlib
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

import keras

from dcam.data.feeding import BUILT_IN, Feeding
from dcam.errors import DcamError, some
from dcam.feeding.scaling import scaled_by
from dcam.graph.graph import Graph
from dcam.graph.keras_files import load_keras, refuse_saved_model
from dcam.io.files import numbered, read_arrays, read_versioned, write_arrays, write_json
from dcam.io.storage import new_folder
from dcam.layers import InputScaling
from dcam.models import interface
from dcam.models.network import Weights
from dcam.registries import GRADIENT_CAMS
from dcam.version import __version__

# Version 2 adds captioners. 3 adds `interface`, and a level head that reads the photo. 4 adds a
# captioner's steady maps. 5 adds `feeding`, `layer`, `trained_on`, the trust and regression.
FORMAT, VERSION = "dcam-model", 5
CARD, MODEL, TEACHER, TRUST = "model.json", "model.keras", "teacher.npz", "trust.keras"


class _Bias(TypedDict):
    name: str
    levels: NotRequired[list[float]]
    biases: NotRequired[list["_Bias"]]
    measured: NotRequired[list[dict[str, float]]]


class _Origin(TypedDict):
    backbone: str
    data_fingerprint: str | None


class _Provenance(TypedDict):
    weights: str
    weights_source: NotRequired[dict | None]
    preset: str
    settings: _Origin


class _StoredCard(TypedDict):
    task: Literal["single_label", "multi_label", "caption", "regression"]
    classes: list[str]
    bias: _Bias
    variant: str
    method: str
    mean_cam: list[list[float]]
    provenance: _Provenance
    interface: NotRequired[interface.Interface]
    feeding: NotRequired[Feeding]
    layer: NotRequired[str]
    trained_on: NotRequired[list[str]]
    files: dict[str, str]


@dataclasses.dataclass(frozen=True)
class Card:
    """What a model's weights do not tell."""

    task: str
    feeding: Feeding
    bias: dict[str, Any]
    variant: str
    method: str
    layer: str
    """The name of the layer that is mapped."""
    mean_cam: list[list[float]]
    """The mean Unbiased-CAM of the training photos. Empty for a published model, which dcam did not train."""
    provenance: dict[str, Any]
    interface: dict[str, Any] | None = None
    """The fields of an `Interface`, if the model began as a user's own."""
    trained_on: list[str] | None = None
    """The `content_digest` of each photo that dcam trained or validated it on, if that is known."""
    trust: keras.Model | None = None
    """The head that gives its trust, if `dcam train` fitted one. It has a file of its own."""

    @property
    def classes(self) -> list[str]:
        return list(self.feeding.classes)

    @property
    def bias_components(self) -> list[dict[str, Any]]:
        return self.bias.get("biases", [self.bias])


def save(folder: Path, model: keras.Model, card: Card, teacher: Weights | None) -> None:
    """`teacher` is the teacher's tail and head; its trunk is the model's own."""
    with new_folder(folder) as draft:
        model.save(draft / MODEL)
        if teacher is not None:
            write_weights(draft / TEACHER, teacher)
        if card.trust:
            card.trust.save(draft / TRUST)
        files = {file.name: _checksum(file) for file in sorted(draft.iterdir())}
        header = {"format": FORMAT, "version": VERSION, "dcam": __version__}
        facts = {name: value for name, value in vars(card).items() if value is not None and name != "trust"}
        facts |= {"classes": card.classes, "feeding": card.feeding.parts}
        write_json(draft / CARD, {**header, **facts, "files": files})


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
    content = read_versioned(folder / CARD, FORMAT, VERSION, _StoredCard)
    files: Mapping[str, str] = content["files"]
    for name in {MODEL} | ({TEACHER, TRUST} & set(files)):
        if not (folder / name).is_file() or _checksum(folder / name) != files.get(name):
            raise DcamError(f"{folder / name}: missing or damaged; copy the whole model folder again")
    teacher = read_weights(folder / TEACHER) if TEACHER in files else None
    model = load_keras(folder / MODEL)
    content["trust"] = load_keras(folder / TRUST) if TRUST in files else None
    try:
        content |= _version_5_facts(content, model) if content["version"] < 5 else {}
        parts = {name: content["feeding"][name] for name in BUILT_IN.parts}
        content["feeding"] = Feeding(**parts, classes=tuple(content["classes"]))
        card = Card(**{key: content[key] for key in keys if key in content})
    except (DcamError, KeyError, TypeError) as error:
        raise DcamError(f"{folder / CARD}: damaged; its feeding or layer is wrong ({error})") from error
    if cause := _mismatch(model, card):
        raise DcamError(f"{folder / CARD}: damaged; {cause}")
    return model, card, teacher


def _version_5_facts(content: Mapping[str, Any], model: keras.Model) -> dict[str, Any]:
    """Earlier releases fed every model as they fed the built-in backbones, apart from its scaling."""
    provenance, scaling = content["provenance"], "none"
    if provenance["weights"] == interface.OWN_WEIGHTS:
        # The first release did not record the scaling, but its layer is the model's first of that kind.
        layers = (
            step.operation for part in ("trunk", "tail") for step in Graph.of(model.get_layer(part)).steps
        )
        first = next((each.scaling for each in layers if isinstance(each, InputScaling)), "none")
        scaling = provenance["settings"].get("scaling", first)
    return {
        "feeding": scaled_by(scaling).parts,
        "layer": provenance["settings"].get("cam_layer") or "the last grid",
    }


def _mismatch(model: keras.Model, card: Card) -> str | None:
    """How the card contradicts the model that it describes, if it does."""
    shapes = {name: output.shape[1:] for name, output in zip(model.output_names, model.outputs, strict=True)}
    if card.method not in GRADIENT_CAMS:
        return f"its method {card.method} is unknown"
    if ("words" in shapes, "values" in shapes) != (card.task == "caption", card.task == "regression"):
        return f"its task is {card.task}, but the model's is not"
    count = shapes.get("values", shapes.get("probabilities", [0]))[0]
    if card.task == "caption":
        count = model.get_layer("head").layers[-1].vocabulary_size
    if len(card.classes) != count:
        return f"it names {len(card.classes)} classes, but the model scores {count}"
    if card.interface and max(min(2, count), math.prod(card.interface["output_shape"])) != count:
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
