"""What the user names as the model, and the way from that to a `ModelSpec`."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from dcam.cams.methods import require_trainable
from dcam.data import imagenet
from dcam.data.dataset import Dataset, Photos
from dcam.data.feeding import BUILT_IN, FRAMING, Feeding
from dcam.data.photo_sample import PhotoSample
from dcam.errors import DcamError, check_choice
from dcam.feeding.scaling import named_parts, with_scaling
from dcam.feeding.search import Evidence, announce, find_feeding, numbered
from dcam.graph.default_map import LAST
from dcam.graph.keras_files import load_keras
from dcam.graph.model_inputs import HoldsClassifier
from dcam.io import cluster
from dcam.io.progress import log
from dcam.models import model_folder, own_model
from dcam.models.backbones.backbone import Backbone, StartingWeights
from dcam.models.imagenet_model import backbone_named, imagenet_network
from dcam.models.interface import OWN_WEIGHTS
from dcam.registries import BACKBONES
from dcam.runs.model_spec import ModelSpec, backbone_spec, reframed, stored_model
from dcam.settings import TeacherSettings
from dcam.tasks import TASKS


def is_classifier(model: str) -> bool:
    """Whether `--model` names a plain classifier, and not a folder that dcam wrote."""
    return bool(backbone_named(model)) or Path(model).expanduser().is_file()


def default_backbone() -> str:
    """Without a GPU, the larger one takes too long for a first run."""
    return "resnet50_v15" if tf.config.list_physical_devices("GPU") else "resnet18"


@dataclasses.dataclass(frozen=True)
class ModelChoice:
    """The user's own classifier, `imagenet:BACKBONE`, or else a backbone. None means "not given"."""

    model: keras.Model | HoldsClassifier | str | os.PathLike[str] | None = None
    feeding: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The parts of a `Feeding` that the user named, from `named_parts`."""
    cut_layer: str | None = None
    cam_layer: str | None = None
    backbone: str | None = None
    weights: str | None = None
    image_size: int | None = None
    method: str | None = None
    output: str | int | None = None
    found_feeding: Mapping[str, Any] | None = None
    """What an earlier start of the same run found, which is not searched for again."""
    as_begun: Callable[[StartingWeights], StartingWeights] | None = None
    """Gives a backbone's weights as that earlier start took them."""

    @property
    def is_own(self) -> bool:
        return self.model is not None and not backbone_named(self.model)

    def __post_init__(self) -> None:
        BUILT_IN.overruled(self.feeding)  # A wrong value is refused before the model is opened.
        own = self.is_own
        given = [name for name, value in {**vars(self), **self.feeding}.items() if value is not None]
        only_own = {"cut_layer", "cam_layer", "output", *self.feeding.keys() - set(FRAMING)}
        if backbone_named(self.model) and (strays := [x for x in given if x in {"backbone", *only_own}]):
            raise DcamError(f"{strays[0]} does not apply to {self.model}, which brings its own")
        if strays := [name for name in given if name in ({"backbone", "weights"} if own else only_own)]:
            raise DcamError(f"{strays[0]} applies only {'without' if own else 'with'} a model of your own")
        require_trainable(self.method or "gradcam")
        check_choice("backbone", self.backbone or default_backbone(), BACKBONES)

    def spec(self, dataset: Dataset, settings: TeacherSettings, known: Photos | None = None) -> ModelSpec:
        """`known` are the photos on which a plain model's feeding is found; by default the training split."""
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
            return self._published(published, method)
        if self.model is not None:
            sample = PhotoSample.of_photos(
                dataset.split(next(iter(dataset.counts))) if known is None else known, dataset
            )
            return self._own(sample, dataset.name, dataset.task == "multi_label")
        name, weights = self.backbone_for(dataset), self.weights or "imagenet"
        start = self._start(BACKBONES[name])
        feeding = BUILT_IN.overruled(self.feeding)
        return backbone_spec(name, weights, start, dataset, self.image_size, settings, method, feeding)

    def spec_without_data(self, photos: Sequence[Path] = ()) -> ModelSpec:
        """The classifier as it is, to explain or export. Any `photos` help to find how it is fed."""
        sample = PhotoSample.of_files(photos)
        if published := backbone_named(self.model):
            spec = self._published(published, self.method or "gradcam")
            return dataclasses.replace(spec, feeding=spec.feeding.ranged(sample.extent))
        return self._own(sample, "", False)

    def needs_labels(self, dataset: Dataset) -> bool:
        """Whether some part of the feeding is left for the dataset's labelled photos to choose."""
        is_open = bool(vars(BUILT_IN).keys() - {"value_range", *self.feeding}) and not backbone_named(
            self.model
        )
        return is_open and dataset.has_labels

    def backbone_for(self, dataset: Dataset) -> str:
        """The name of the built-in architecture. It is empty for a user's own model."""
        if self.model is not None:
            return published.name if (published := backbone_named(self.model)) else ""
        name = self.backbone or dataset.bundle.get("backbone") or default_backbone()
        check_choice("backbone", name, BACKBONES)
        return name

    def _start(self, backbone: Backbone, with_head: bool = False) -> StartingWeights:
        start = backbone.starting_weights(self.weights or "imagenet", with_head)
        return self.as_begun(start) if self.as_begun else start

    def _published(self, backbone: Backbone, method: str) -> ModelSpec:
        weights = self.weights or "imagenet"
        start = self._start(backbone, with_head=True)
        network = imagenet_network(backbone, start, self.image_size, method)
        feeding = BUILT_IN.overruled({**self.feeding, "classes": tuple(imagenet.NAMES.values())})
        facts = (backbone.name, Path(weights).name, method, backbone.own_head_cam_layer or backbone.cam_layer)
        return ModelSpec(network, feeding, TASKS["single_label"], *facts, True, start.source_facts)

    def _opened(self) -> tuple[keras.Model, str, model_folder.Card | None, str | None]:
        """The user's model, its name and, if dcam trained it, its card and the part that is mapped."""
        if isinstance(self.model, keras.Model):
            return self.model, "own model", None, None
        if isinstance(self.model, HoldsClassifier):
            return self.model.classifier, "own model", self.model.card, self.model.mapped_part
        if not isinstance(self.model, str | os.PathLike):
            raise DcamError(f"model must be a keras.Model or its file; received {type(self.model).__name__}")
        path = Path(self.model).expanduser()
        if path.is_dir():
            _, stored, card, _ = stored_model(model_folder.locate(path))
            return stored.network.classifier(), path.resolve().name, card, stored.network.mapped_part
        if not path.is_file():
            raise DcamError(f"{path}: no such file; a model of your own is a .keras or .h5 file")
        return load_keras(path), path.name, None, None

    def _own(self, sample: PhotoSample, data_name: str, has_several: bool) -> ModelSpec:
        model, name, card, mapped = self._opened()
        regresses = card.task == "regression" if card else None
        classifier = own_model.inspect(model, self.image_size, self.output, regresses)
        if regresses := classifier.returns == "values":
            log.info("Task      regression, as its loss says. A map shows what raises a value")
            sample, has_several = dataclasses.replace(sample, classes=()), False
        classes = self._usual_classes(name, classifier.class_count, card, sample, data_name)
        is_multi = has_several if classifier.picks_one is None else not classifier.picks_one
        if has_several and not is_multi:
            raise DcamError(f"{name} picks one class, but {data_name} has photos with several labels")
        task = TASKS["regression" if regresses else "multi_label" if is_multi else "single_label"]
        activation = task.activation if classifier.picks_one is None else classifier.activation
        evidence: Evidence = {}
        if card:  # Its `classifier` has the scaling inside.
            framing = {part: value for part, value in self.feeding.items() if part != "classes"}
            feeding = reframed(Feeding(**card.feeding.framing, classes=tuple(classes)), framing, name)
        elif self.found_feeding:
            usual = with_scaling(BUILT_IN, self.feeding.get("scaling", "none"))
            feeding = usual.overruled(
                {"classes": tuple(classes), **named_parts(self.found_feeding), **self.feeding}
            )
            announce(feeding, dict.fromkeys(vars(feeding), "as when this run began"))
        else:
            found = find_feeding(model, classifier, classes, self.feeding, sample, not is_multi)
            # Processors round differently, so all workers take the chief's finding.
            parts, evidence = cluster.chiefs([vars(found[0]), found[1]])
            announce(feeding := Feeding(**named_parts(parts)), evidence)
        method, keeps_layer = self.method or (card.method if card else None), self.cam_layer in (None, LAST)
        cam_layer = mapped if mapped and keeps_layer else self.cam_layer
        network, choice = own_model.network_from(
            classifier, activation, feeding, self.cut_layer, cam_layer, method
        )
        choices = {"cam_layer": self.cam_layer, "cut_layer": self.cut_layer, "output": self.output}
        layer = card.layer if card and keeps_layer else choice.layer.value.name
        facts = (network, feeding, task, name, OWN_WEIGHTS, choice.method, layer, True)
        interface = vars(own_model.interface_of(model, classifier))
        seen = (card and card.trained_on) or ()
        return ModelSpec(*facts, choices=choices, interface=interface, evidence=evidence, trained_on=seen)

    def _usual_classes(
        self, name: str, count: int, card: model_folder.Card | None, sample: PhotoSample, data_name: str
    ) -> list[str]:
        numbers, labels = list(numbered(count)), list(sample.classes)
        # Numbered labels name the model's classes, in the order of the numbers, even if some are absent.
        if not labels or set(labels) <= set(numbers) or (sample.is_tentative and len(labels) != count):
            labels = numbers
        classes = list(self.feeding.get("classes", card.classes if card else labels))
        if len(classes) != count:
            raise DcamError(
                f"{name} scores {count} classes, but {'classes' if 'classes' in self.feeding else data_name} "
                f"has {len(classes)}; list the model's classes, in its order, as --classes"
            )
        return classes
