"""The hyperparameters. Each field is also a flag. A recipe's config extends these, with its own defaults."""

import dataclasses
import math
import pkgutil
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from dcam.errors import DcamError, check_choice

PRESETS = ("smoke", "quick", "paper")
PRECISIONS = ("float32", "mixed_float16", "mixed_bfloat16")
SMOKE = {"epochs": 2, "batch_size": 8, "train_photos": 20, "test_photos": 10, "single_levels": 1}
TEACHER_SETTINGS = {"linear_probe", "teacher_learning_rate", "teacher_epochs"}
CAPTION_SETTINGS = {"vocabulary_size", "beam_size", "steady_maps"}
CAPTION_SETTINGS |= {"decoder_units", "decoder_epochs", "decoder_learning_rate"}
# These change the speed of a run but not its results, so a run may resume with other values.
_SPEED_ONLY = ("cache_gb", "xla")

Changes = Mapping[str, Any]
"""Some settings, by name."""


def setting(default: Any, text: str, low: float = 0, high: float = math.inf) -> Any:
    return dataclasses.field(default=default, metadata={"help": text, "range": (low, high)})


@dataclasses.dataclass(frozen=True)
class Settings:
    """What every recipe has. The defaults are the paper's."""

    epochs: int = setting(20, "The most epochs for each model.", 1)
    patience: int = setting(6, "Stop after this many epochs without a better validation loss.", 1)
    batch_size: int = setting(64, "Photos in a training step.", 2)
    learning_rate: float = setting(1e-5, "The learning rate.", 1e-12, 1)
    cosine_decay: bool = setting(False, "Warm the learning rate up, then decay it to zero.")
    warm_up: float = setting(0.1, "With cosine_decay, the share of steps in which the rate rises.", 1e-9, 1)
    cam_weight: float = setting(100.0, "The weight of the CAM loss.", 0, 1e9)
    train_photos: int = setting(0, "Use about this many training photos, validation included; 0 for all.")
    test_photos: int = setting(0, "Use about this many test photos; 0 for all.")
    validation_share: float = setting(0.1, "The share of training photos that picks the epoch.", 0.001, 0.5)
    single_levels: int = setting(0, "Train single-bias models at this many levels; 0 for all.")
    seed: int = setting(0, "The first seed of the new weights, the drawn levels and the order.", 0, 2**30)
    cache: bool = setting(True, "Keep the frozen trunk's features on disk.")
    cache_gb: float = setting(0.0, "The most GB of cached features; the rest is recomputed. 0: no bound.")
    precision: str = setting("float32", f"One of {', '.join(PRECISIONS)}. 16 bits are slow on many CPUs.")
    xla: bool = setting(False, "Compile with XLA.")
    soft_labels: bool = setting(
        False,
        "Keep your model's head, and learn its probabilities, not labels. Default: if a class has no photos.",
    )

    recipe_path: ClassVar[str]
    """In a recipe's config, the `Recipe` that carries it out. Only that imports TensorFlow."""

    @classmethod
    def recipe_type(cls) -> Any:
        return pkgutil.resolve_name(cls.recipe_path)

    @classmethod
    def declared(cls) -> dict[str, dataclasses.Field]:
        """Each field with its help and range, which a subclass that changes the default need not repeat."""
        bases = (vars(base).get("__dataclass_fields__", {}) for base in reversed(cls.__mro__))
        return {name: field for fields in bases for name, field in fields.items() if field.metadata}

    @classmethod
    def settled(cls, preset: str, chosen: Changes, backbone: str = "", photos: int = 0) -> Self:
        """The defaults, changed by the preset, and then by those of `chosen` that this config has."""
        check_choice("preset", preset, PRESETS)
        own = {name: value for name, value in chosen.items() if name in cls.declared()}
        return cls(**{**cls.preset_changes(preset, own, backbone, photos), **own})

    @classmethod
    def preset_changes(cls, preset: str, chosen: Changes, backbone: str, photos: int) -> Changes:
        """How a preset departs from the defaults, for that backbone and that many training photos."""
        return {}

    def __post_init__(self) -> None:
        check_choice("precision", self.precision, PRECISIONS)
        for name, field in self.declared().items():
            value, (low, high), kind = getattr(self, name), field.metadata["range"], type(field.default)
            is_of_kind = isinstance(value, int | float if kind is float else kind)
            if kind is not str and not (is_of_kind and low <= value <= high):
                limits = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
                raise DcamError(f"{name} must be {limits} ({kind.__name__}); received {value!r}")

    def recorded(self) -> dict[str, Any]:
        """The settings that decide the results."""
        return {name: value for name, value in vars(self).items() if name not in _SPEED_ONLY}


@dataclasses.dataclass(frozen=True)
class LevelSettings(Settings):
    """For the recipes that train the paper's level head."""

    level_weight: float = setting(50.0, "The weight of the bias level loss.", 0, 1e9)
    level_from_photo: bool = setting(
        False,
        "Predict the level from the photo's statistics, and not from the last features as the paper does.",
    )
    level_units: int = setting(2048, "The width of the level head.", 1, 2**15)
    level_dropout: float = setting(0.5, "The level head's dropout.", 0, 0.95)


@dataclasses.dataclass(frozen=True)
class TeacherSettings(Settings):
    """How a backbone gets a new head, and becomes a teacher."""

    linear_probe: bool = setting(False, "Fit a new classifier head to the frozen features before training.")
    teacher_learning_rate: float = setting(0.0, "The teacher's learning rate; 0 for learning_rate.", 0, 1)
    teacher_epochs: int = setting(0, "The most epochs for the teacher; 0 for epochs.")
    vocabulary_size: int = setting(10_000, "Captions: the most words that the model knows.", 2, 100_000)
    decoder_units: int = setting(512, "Captions: the width of the embedding and the LSTM.", 1, 4096)
    decoder_epochs: int = setting(20, "Captions: epochs for the new LSTM, before the CNN is unfrozen.", 1)
    decoder_learning_rate: float = setting(1e-3, "Captions: the learning rate of those epochs.", 1e-12, 1)
    beam_size: int = setting(3, "Captions: the width of the beam search.", 1, 50)
    steady_maps: bool = setting(
        False, "Captions: take a map's gradient at the average photo, where it is steady, not at each photo."
    )

    def for_teacher(self) -> Self:
        epochs, rate = self.teacher_epochs or self.epochs, self.teacher_learning_rate or self.learning_rate
        return dataclasses.replace(self, epochs=epochs, learning_rate=rate)

    def for_decoder(self, photos: int) -> Self:
        """What a new LSTM trains with. It needs hundreds of steps, so few photos come in smaller batches."""
        return dataclasses.replace(
            self,
            epochs=self.decoder_epochs,
            learning_rate=self.decoder_learning_rate,
            cosine_decay=True,
            batch_size=min(self.batch_size, max(8, photos // 12)),
        )
