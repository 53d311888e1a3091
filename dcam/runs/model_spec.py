"""From what the user names as the model to the network that a run works on."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from dcam.cams.methods import require_trainable
from dcam.data import imagenet
from dcam.data.dataset import Dataset
from dcam.errors import DcamError, check_choice, some
from dcam.evaluation import REGULAR
from dcam.models import model_folder, own_model
from dcam.models.backbones import BACKBONES, Backbone, StartingWeights
from dcam.models.imagenet_model import backbone_named, imagenet_network
from dcam.models.interface import OWN_WEIGHTS
from dcam.models.keras_files import load_keras
from dcam.models.model_inputs import HoldsClassifier
from dcam.models.network import Network, Weights
from dcam.progress import log
from dcam.runs.earlier_run import NO_RUN, EarlierRun
from dcam.settings import Settings
from dcam.tasks import TASKS, Task
from dcam.training.variants import VARIANTS


def is_classifier(model: str) -> bool:
    """Whether `--model` names a plain classifier, and not a folder that dcam wrote."""
    return bool(backbone_named(model)) or Path(model).expanduser().is_file()


def default_backbone() -> str:
    """Without a GPU, retraining all of a small model serves better than the last block of a large one."""
    return "resnet50_v15" if tf.config.list_physical_devices("GPU") else "resnet18"


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """A run's network, what it predicts, and where it came from."""

    network: Network
    classes: list[str]
    task: Task
    backbone: str
    weights_name: str
    """What the user gave as --weights."""
    method: str
    is_trained: bool
    """Whether it can classify already, or has a new head."""
    weights_source: dict[str, Any] | None = None
    """The `Source.facts` of its pretrained weights, if dcam fetched them."""
    choices: dict[str, Any] = dataclasses.field(default_factory=dict)
    """How a user's own model was read: the scaling, and the layers that were named."""
    variant: str | None = None
    """Which variant it is, if dcam trained it."""
    interface: dict[str, Any] | None = None
    """The fields of an `Interface`, if it is a user's own model."""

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
        return (
            "Its class order (--classes), or its input scaling or channel order (--scaling; bgr: for BGR), "
            "is probably wrong."
        )


def stored_spec(folder: Path) -> tuple[ModelSpec, model_folder.Card, Weights | None]:
    """A model that dcam trained, with its card and its teacher's weights."""
    keras_model, card, teacher = model_folder.read(folder)
    task, facts = TASKS[card.task], card.provenance
    check_choice(f"variant in {folder / model_folder.CARD}:", card.variant, [REGULAR, *VARIANTS])
    network, origin = task.network_type.of(keras_model), (facts["settings"]["backbone"], facts["weights"])
    source = facts.get("weights_source")
    return (
        ModelSpec(network, card.classes, task, *origin, card.method, True, source, {}, card.variant),
        card,
        teacher,
    )


def backbone_spec(
    name: str,
    weights: str,
    start: StartingWeights,
    dataset: Dataset,
    image_size: int | None,
    settings: Settings,
    method: str = "gradcam",
) -> ModelSpec:
    """A built-in backbone under a new head for the dataset's classes."""
    trunk, tail = BACKBONES[name].trunk_and_tail(start, image_size)
    task = TASKS[dataset.task]
    network, classes = task.new_network(trunk, tail, dataset, settings, method)
    network.reset_classifier(0)
    return ModelSpec(network, classes, task, name, Path(weights).name, method, False, start.source_facts)


@dataclasses.dataclass(frozen=True)
class ModelChoice:
    """The user's own classifier, `imagenet:BACKBONE`, or else a backbone. None means "not given"."""

    model: keras.Model | HoldsClassifier | str | os.PathLike[str] | None = None
    classes: Sequence[str] | None = None
    scaling: str | None = None
    cut_layer: str | None = None
    cam_layer: str | None = None
    backbone: str | None = None
    weights: str | None = None
    image_size: int | None = None
    method: str | None = None
    output: str | int | None = None

    def __post_init__(self) -> None:
        if backbone_named(self.model):
            for name in ("backbone", "classes", "scaling", "cut_layer", "cam_layer", "output"):
                if getattr(self, name) is not None:
                    raise DcamError(f"{name} does not apply to {self.model}, which brings its own")
        own = self.model is not None and not backbone_named(self.model)
        for name in (
            ("backbone", "weights") if own else ("classes", "scaling", "cut_layer", "cam_layer", "output")
        ):
            if getattr(self, name) is not None:
                raise DcamError(f"{name} applies only {'without' if own else 'with'} a model of your own")
        require_trainable(self.method or "gradcam")
        check_choice("backbone", self.backbone or default_backbone(), BACKBONES)

    def spec(self, dataset: Dataset, settings: Settings, earlier: EarlierRun = NO_RUN) -> ModelSpec:
        bundle = dataset.bundle
        method = self.method or bundle.get("method", "gradcam")
        if bundle and self.model is not None:
            raise DcamError(f"{dataset.folder}: a privacy bundle trains a backbone; it takes no model")
        if bundle and method != bundle["method"]:
            raise DcamError(f"method is {method}, but the bundle holds maps made with {bundle['method']}")
        if self.model is None and not dataset.has_labels:
            raise DcamError(
                f"{dataset.name}: has no class folders or labels, so a model must name the classes; give "
                "your own as --model, or --model=imagenet:resnet18"
            )
        if self.model is not None and dataset.has_labels and not TASKS[dataset.task].classifies:
            raise DcamError(f"{dataset.name}: holds captions, but the model given must be a classifier")
        if published := backbone_named(self.model):
            if dataset.task == "multi_label":
                raise DcamError(
                    f"{self.model} picks one class, but {dataset.name} has photos with several labels"
                )
            return self._published(published, method, earlier)
        if self.model is not None:
            return self._own(dataset, method)
        name, weights = self.backbone_for(dataset), self.weights or "imagenet"
        start = BACKBONES[name].starting_weights(earlier.weights(BACKBONES[name], weights))
        return backbone_spec(name, weights, start, dataset, self.image_size, settings, method)

    def spec_without_data(self) -> ModelSpec:
        """The classifier as it is, to explain or export."""
        published, method = backbone_named(self.model), self.method or "gradcam"
        return self._published(published, method, NO_RUN) if published else self._own(None, method)

    def backbone_for(self, dataset: Dataset) -> str:
        """The backbone that gets a new head if no model is given."""
        name = self.backbone or dataset.bundle.get("backbone") or default_backbone()
        check_choice("backbone", name, BACKBONES)
        return name

    def quick_changes(self, dataset: Dataset) -> Mapping[str, Any]:
        """How the `quick` preset differs for this model's architecture."""
        if self.model is None:
            return BACKBONES[self.backbone_for(dataset)].quick_changes
        return published.quick_changes if (published := backbone_named(self.model)) else {}

    def _published(self, backbone: Backbone, method: str, earlier: EarlierRun) -> ModelSpec:
        weights = self.weights or "imagenet"
        start = backbone.starting_weights(earlier.weights(backbone, weights), with_head=True)
        network = imagenet_network(backbone, start, self.image_size, method)
        classes, origin = list(imagenet.NAMES.values()), (backbone.name, Path(weights).name)
        return ModelSpec(network, classes, TASKS["single_label"], *origin, method, True, start.source_facts)

    def _opened(self) -> tuple[keras.Model, str, list[str] | None, str | None]:
        """The user's model, its name and, if dcam trained it, its classes and mapped layer."""
        if isinstance(self.model, keras.Model):
            return self.model, "own model", None, None
        if isinstance(self.model, HoldsClassifier):
            return self.model.classifier, "own model", self.model.classes, self.model.mapped_part
        if not isinstance(self.model, str | os.PathLike):
            raise DcamError(f"model must be a keras.Model or its file; received {type(self.model).__name__}")
        path = Path(self.model).expanduser()
        if path.is_dir():
            stored = stored_spec(model_folder.locate(path))[0]
            return (
                stored.network.classifier(),
                path.resolve().name,
                stored.classes,
                stored.network.mapped_part,
            )
        if not path.is_file():
            raise DcamError(f"{path}: no such file; a model of your own is a .keras or .h5 file")
        return load_keras(path), path.name, None, None

    def _own(self, dataset: Dataset | None, method: str) -> ModelSpec:
        model, name, known, mapped = self._opened()
        if known and self.scaling:
            raise DcamError("scaling does not apply to a model that dcam trained, which scales its own input")
        classifier = own_model.inspect(model, self.image_size, self.output)
        numbers = [str(number) for number in range(classifier.class_count)]
        labels, has_several = (dataset.classes, dataset.task == "multi_label") if dataset else ([], False)
        if set(labels) < set(numbers):  # Numbered labels name the model's classes, even if some are absent.
            labels = numbers
        data_name = dataset.name if dataset else ""
        classes = (
            (known or labels or numbers) if self.classes is None else [str(label) for label in self.classes]
        )
        if len(classes) != classifier.class_count:
            raise DcamError(
                f"{name} scores {classifier.class_count} classes, but "
                f"{'classes' if self.classes else data_name} has {len(classes)}; "
                "list the model's classes, in its order, as --classes"
            )
        is_multi = has_several if classifier.picks_one is None else not classifier.picks_one
        task = "multi_label" if is_multi else "single_label"
        if has_several and not is_multi:
            raise DcamError(f"{name} picks one class, but {data_name} has photos with several labels")
        activation = TASKS[task].activation if classifier.picks_one is None else classifier.activation
        scaling, cam_layer = self.scaling or "none", self.cam_layer or mapped
        network = own_model.network_from(classifier, activation, scaling, self.cut_layer, cam_layer, method)
        is_told = self.classes or known
        log.info(
            "Classes   %s%s",
            some(classes, 12),
            "" if is_told else f" ({'sorted' if labels else 'numbered'}; set with --classes)",
        )
        log.info(
            "Scaling   %s%s", scaling, "" if self.scaling else " (the model takes 0-255; set with --scaling)"
        )
        choices: dict[str, Any] = {
            "scaling": scaling,
            "cam_layer": self.cam_layer,
            "cut_layer": self.cut_layer,
        }
        choices |= {"output": self.output}
        interface = vars(own_model.interface_of(model, classifier, scaling))
        facts = (network, classes, TASKS[task], name, OWN_WEIGHTS, method, True)
        return ModelSpec(*facts, choices=choices, interface=interface)
