"""The model that a run works on, and where it came from."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dcam.data.dataset import Dataset
from dcam.data.feeding import BUILT_IN, FRAMING, Feeding
from dcam.errors import DcamError, check_choice
from dcam.evaluation import REGULAR
from dcam.feeding.search import Evidence
from dcam.models import model_folder
from dcam.models.backbones.backbone import StartingWeights
from dcam.models.network import Network, Weights
from dcam.registries import BACKBONES
from dcam.settings import TeacherSettings
from dcam.tasks import TASKS, Task
from dcam.training.variants import VARIANTS


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """A run's network, what it predicts, and where it came from."""

    network: Network
    feeding: Feeding
    task: Task
    backbone: str
    weights_name: str
    """What the user gave as --weights."""
    method: str
    layer: str
    """The name of the layer that is mapped."""
    is_trained: bool
    """Whether it can classify already, or has a new head."""
    weights_source: dict[str, Any] | None = None
    """The `Source.facts` of its pretrained weights, if dcam fetched them."""
    choices: dict[str, Any] = dataclasses.field(default_factory=dict)
    """How a user's own model was read: the layers and the output that were named."""
    variant: str | None = None
    """Which variant it is, if dcam trained it."""
    interface: dict[str, Any] | None = None
    """The fields of an `Interface`, if it is a user's own model."""

    evidence: Evidence = dataclasses.field(default_factory=dict)
    """Why it is fed so, if that was found out for this run."""
    trained_on: Sequence[str] = ()
    """The photos that dcam has trained it on before, as in its card."""

    @property
    def classes(self) -> list[str]:
        return list(self.feeding.classes)

    @property
    def weights_text(self) -> str:
        source = self.weights_source
        return f"{source['origin']}, {source['licence']}" if source else self.weights_name

    @property
    def advice(self) -> str:
        """The likeliest cause, should the model score near chance on clean photos."""
        if not self.is_trained:
            return "It needs pretrained weights, more photos or more training."
        if not self.choices:
            return "Are these photos of the kind that it was trained on?"
        return "Are these its classes? If so, it may be fed in a way that was not tried; see --scaling."


class StoredModel(NamedTuple):
    """A model that dcam trained."""

    folder: Path
    spec: ModelSpec
    card: model_folder.Card
    teacher: Weights | None


def stored_model(folder: Path, given: Mapping[str, Any] | None = None) -> StoredModel:
    keras_model, card, teacher = model_folder.read(folder)
    card = dataclasses.replace(card, feeding=reframed(card.feeding, given or {}, folder))
    task, facts = TASKS[card.task], card.provenance
    check_choice(f"variant in {folder / model_folder.CARD}:", card.variant, [REGULAR, *VARIANTS])
    network, origin = task.network_type.of(keras_model), (facts["settings"]["backbone"], facts["weights"])
    source = facts.get("weights_source")
    spec = ModelSpec(network, card.feeding, task, *origin, card.method, card.layer, True, source)
    return StoredModel(folder, dataclasses.replace(spec, variant=card.variant), card, teacher)


def reframed(feeding: Feeding, given: Mapping[str, Any], model: object) -> Feeding:
    """For a model whose feeding is known. Only the parts that lie outside its network can be overruled."""
    if strays := [name for name in given if name not in FRAMING]:
        raise DcamError(f"{strays[0]} applies only to a plain Keras model, and {model} brings its own")
    return feeding.overruled(given)


def backbone_spec(
    name: str,
    weights: str,
    start: StartingWeights,
    dataset: Dataset,
    image_size: int | None,
    settings: TeacherSettings,
    method: str = "gradcam",
    feeding: Feeding = BUILT_IN,
) -> ModelSpec:
    """A built-in backbone under a new head for the dataset's classes."""
    trunk, tail = BACKBONES[name].trunk_and_tail(start, image_size)
    task = TASKS[dataset.task]
    network, classes = task.new_network(trunk, tail, dataset, settings, method)
    network.reset_classifier(0)
    feeding, facts = feeding.overruled({"classes": tuple(classes)}), (name, Path(weights).name, method)
    return ModelSpec(network, feeding, task, *facts, BACKBONES[name].cam_layer, False, start.source_facts)
