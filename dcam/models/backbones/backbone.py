"""An architecture, where the paper cuts it, and the choice of its weights."""

import dataclasses
import random
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras

from dcam.errors import DcamError, UnreachableError, brief, some
from dcam.graph.graph import Graph, Value
from dcam.layers import InputScaling
from dcam.models.pretrained import Source

MAX_IMAGE_SIZE = 1024
SOURCE_NAMES = ("keras", "timm", "transformers")
# A teacher that keeps its pretrained features: a linear probe, then one epoch at the paper's small rate.
PROBE_FIRST: dict[str, Any] = {"linear_probe": True, "teacher_learning_rate": 1e-5, "teacher_epochs": 1}


@dataclasses.dataclass(frozen=True)
class StartingWeights:
    """What `--weights` came to."""

    source: Source
    """Tells the file's format, and the scaling and size that the weights expect."""
    file: Path | None
    """None for random weights."""
    is_published: bool = False
    """The file is the source's own, and not one that the user named."""

    @property
    def source_facts(self) -> dict[str, Any] | None:
        """Nothing is known of where a user's own file came from, or of its licence."""
        return self.source.facts() if self.is_published else None


@dataclasses.dataclass(frozen=True)
class Backbone:
    """A network that a study or `dcam train` can start from."""

    name: str
    build: Callable[[int, bool], keras.Model]
    """Takes the image size and whether to end in 1,000 logits. The model takes scaled images."""
    sources: tuple[Source, ...]
    """In order of preference."""
    last_frozen: str
    """The trunk ends with this layer or, where a skip connection passes it, with the merge that follows."""
    cam_layer: str
    quick: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """The settings in which the paper's recipe departs from `quick` for this backbone."""
    own_head_cam_layer: str | None = None
    """The layer to map under the published head, if that head does not read the cells of `cam_layer`."""

    def starting_weights(self, weights: str, with_head: bool = False) -> StartingWeights:
        """Fetches what `weights` means: `imagenet`, a source's name, a file or `none`."""
        word, path = weights.lower(), Path(weights).expanduser()
        if with_head and not self.sources[0].has_head:
            raise DcamError(f"imagenet:{self.name}: it was published without classes; train it as --backbone")
        if word == "none":
            return StartingWeights(self.sources[0], None)
        if word != "imagenet" and path.is_file():
            by_suffix = {source.suffix: source for source in self.sources}
            return StartingWeights(by_suffix.get(path.suffix.lower(), self.sources[0]), path)
        if word not in ("imagenet", *SOURCE_NAMES):
            raise DcamError(
                f"--weights={weights}: no such file; give a file, imagenet, {some(SOURCE_NAMES)} or none"
            )
        failures = []
        for source in self.sources:
            if word in ("imagenet", source.name):
                try:
                    return StartingWeights(source, source.fetch(with_head), is_published=True)
                except UnreachableError as error:
                    failures.append(str(error))
        names = " and ".join(source.name for source in self.sources)
        raise UnreachableError(
            ". Also, ".join(failures) or f"--weights={weights}: {self.name} has weights only from {names}"
        )

    def trunk_and_tail(
        self, weights: StartingWeights, size: int | None = None
    ) -> tuple[keras.Model, keras.Model]:
        """The frozen layers, from RGB in 0-255, and the layers that the paper retrains."""
        graph = self._graph(weights, size, with_head=False)
        return self._cut(graph.up_to(graph.named(self.cam_layer)[0]))

    def with_head(
        self, weights: StartingWeights, size: int | None = None
    ) -> tuple[keras.Model, keras.Model, Graph, Value]:
        """The trunk, the tail, the graph from the tail's output to ImageNet's logits, and what to map."""
        graph = self._graph(weights, size, with_head=True)
        mapped = graph.named(self.own_head_cam_layer or self.cam_layer)[0]
        before = set(graph.up_to(mapped).values())
        end = [value for value in graph.separators() if value in before][-1]
        return *self._cut(graph.up_to(end)), graph.after(end), mapped

    def _graph(self, weights: StartingWeights, size: int | None, with_head: bool) -> Graph:
        source, size = weights.source, size or weights.source.size
        if not 32 <= size <= MAX_IMAGE_SIZE:
            raise DcamError(f"image_size must be from 32 to {MAX_IMAGE_SIZE}; received {size}")
        callers_state = random.getstate()
        try:
            random.seed(0)  # Keras draws its initialisers' seeds here, and a resumed run needs the same ones.
            body = self.build(size, with_head)
        except ValueError as error:
            raise DcamError(f"image_size {size}: {brief(error)}") from error
        finally:
            random.setstate(callers_state)
        if weights.file:
            try:
                source.load(body, weights.file)
            except Exception as error:  # h5py, safetensors and Keras each refuse a file in their own way.
                raise DcamError(
                    f"{weights.file}: cannot be loaded into {self.name} at {size} pixels: {brief(error)}"
                ) from error
        images = keras.Input((size, size, 3))
        graph = Graph.of(keras.Model(images, body(InputScaling(source.scaling)(images))))
        return (
            Graph.of(graph.with_each_step(source.own_step).to_model(self.name)) if source.own_step else graph
        )

    def _cut(self, graph: Graph) -> tuple[keras.Model, keras.Model]:
        if not graph.output.has_positions:
            size = graph.input.shape[1]
            raise DcamError(f"image_size {size} leaves this backbone a map of one cell; use a larger one")
        frozen = set(graph.up_to(graph.named(self.last_frozen)[0]).values()[:-1])
        cut = next(value for value in graph.separators()[1:] if value not in frozen)
        return graph.up_to(cut).to_model("trunk"), graph.after(cut).to_model("tail")


def application(constructor: Callable[..., keras.Model]) -> Callable[[int, bool], keras.Model]:
    """`Backbone.build` for an architecture in `keras.applications`."""
    return lambda size, with_head: constructor(
        include_top=with_head, weights=None, input_shape=(size, size, 3), classifier_activation=None
    )
