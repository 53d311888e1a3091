"""The hyperparameters. Each field is also a flag; `training/presets.py` has their usual values."""

import dataclasses
import math
from typing import Any

from dcam.errors import DcamError, check_choice

PRECISIONS = ("float32", "mixed_float16", "mixed_bfloat16")
CAPTION_SETTINGS = (
    "vocabulary_size",
    "decoder_units",
    "decoder_epochs",
    "decoder_learning_rate",
    "beam_size",
    "steady_maps",
)
# These change the speed of a run but not its results, so a run may resume with other values.
_SPEED_ONLY = ("cache_gb", "xla")


def setting(default: Any, text: str, low: float = 0, high: float = math.inf) -> Any:
    return dataclasses.field(default=default, metadata={"help": text, "range": (low, high)})


@dataclasses.dataclass(frozen=True)
class Settings:
    """The defaults are the paper's. Every variant of a recipe trains with the same settings."""

    epochs: int = setting(20, "The most epochs for each model.", 1)
    patience: int = setting(6, "Stop after this many epochs without a better validation loss.", 1)
    batch_size: int = setting(64, "Photos in a training step.", 2)
    learning_rate: float = setting(1e-5, "The learning rate.", 1e-12, 1)
    cosine_decay: bool = setting(False, "Warm the learning rate up, then decay it to zero.")
    cam_weight: float = setting(100.0, "The weight of the CAM loss.", 0, 1e9)
    level_weight: float = setting(50.0, "The weight of the bias level loss.", 0, 1e9)
    train_photos: int = setting(0, "Use about this many training photos, validation included; 0 for all.")
    test_photos: int = setting(0, "Use about this many test photos; 0 for all.")
    validation_share: float = setting(0.1, "The share of training photos that picks the epoch.", 0.001, 0.5)
    single_levels: int = setting(0, "Train single-bias models at this many levels; 0 for all.")
    seed: int = setting(0, "The first seed of the new weights, the drawn levels and the order.", 0, 2**30)
    cache: bool = setting(True, "Keep the frozen trunk's features on disk.")
    cache_gb: float = setting(0.0, "The most GB of cached features; the rest is recomputed. 0: no bound.")
    precision: str = setting("float32", "float32, mixed_float16 or mixed_bfloat16; slow on many CPUs.")
    xla: bool = setting(False, "Compile with XLA.")
    warm_up: float = setting(0.1, "With cosine_decay, the share of steps in which the rate rises.", 1e-9, 1)
    level_from_photo: bool = setting(
        False,
        "Predict the level from the photo's statistics, and not from the last features as the paper does.",
    )
    level_units: int = setting(2048, "The width of the level head.", 1, 2**15)
    level_dropout: float = setting(0.5, "The level head's dropout.", 0, 0.95)
    linear_probe: bool = setting(False, "Fit a new classifier head to the frozen features before training.")
    soft_labels: bool = setting(
        False,
        "Keep your model's head, and learn its probabilities, not labels. Default: if a class has no photos.",
    )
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

    def __post_init__(self) -> None:
        check_choice("precision", self.precision, PRECISIONS)
        for field in (field for field in dataclasses.fields(self) if field.name != "precision"):
            value, (low, high) = getattr(self, field.name), field.metadata["range"]
            kind = type(field.default)
            if not isinstance(value, int | float if kind is float else kind) or not low <= value <= high:
                limits = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
                raise DcamError(f"{field.name} must be {limits} ({kind.__name__}); received {value!r}")

    def recorded(self, prefix: str = "") -> dict[str, Any]:
        """The settings that decide the results, under their names in run.json."""
        return {prefix + name: value for name, value in vars(self).items() if name not in _SPEED_ONLY}

    def for_teacher(self) -> "Settings":
        return dataclasses.replace(
            self,
            epochs=self.teacher_epochs or self.epochs,
            learning_rate=self.teacher_learning_rate or self.learning_rate,
        )

    def for_decoder(self, photos: int) -> "Settings":
        """What a new LSTM trains with. It needs hundreds of steps, so few photos come in smaller batches."""
        return dataclasses.replace(
            self,
            epochs=self.decoder_epochs,
            learning_rate=self.decoder_learning_rate,
            cosine_decay=True,
            batch_size=min(self.batch_size, max(8, photos // 12)),
        )


@dataclasses.dataclass(frozen=True)
class DeepSettings(Settings):
    """What the deep variants train with. Their teacher, and any other variant, keep the paper's recipe."""

    adapter_cost: float = setting(
        0.05, "Deep recipe: the adapters' share of the model's work. 0 retrains its own layers instead.", 0, 1
    )
    jpeg_share: float = setting(0.0, "Deep recipe: the share of biased photos saved as a camera would.", 0, 1)
    feature_weight: float = setting(1000.0, "Deep recipe: the weight of the teacher's features.", 0, 1e9)
    correlation_weight: float = setting(0.0, "Deep recipe: the weight of 1 - the maps' PCC.", 0, 1e9)
    clean_share: float = setting(0.15, "Deep recipe: the share of each epoch's photos left clean.", 0, 0.9)
    retrained_share: float = setting(1.0, "Deep recipe: the last share of layers that is changed.", 0, 1)
    control_rate_factor: float = setting(
        0.3, "Deep recipe: multiplies learning_rate for the fine-tuned controls and for a bundle.", 1e-9, 1e3
    )
