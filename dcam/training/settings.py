"""The hyperparameters and their presets. Each field is also a flag."""

import dataclasses
import math
from typing import Any

from dcam.errors import DcamError, check_choice


def _setting(default: Any, text: str, low: float = 0, high: float = math.inf) -> Any:
    return dataclasses.field(default=default, metadata={"help": text, "range": (low, high)})


@dataclasses.dataclass(frozen=True)
class Settings:
    """The defaults are the paper's. Every variant of a run trains with the same settings."""

    epochs: int = _setting(20, "The most epochs for each model.", 1)
    patience: int = _setting(6, "Stop after this many epochs without a better validation loss.", 1)
    batch_size: int = _setting(64, "Photos in a training step.", 2)
    learning_rate: float = _setting(1e-5, "Adam's learning rate.", 1e-12, 1)
    cosine_decay: bool = _setting(False, "Warm the learning rate up, then decay it to zero.")
    cam_weight: float = _setting(100.0, "The weight of the CAM loss.", 0, 1e9)
    level_weight: float = _setting(50.0, "The weight of the bias level loss.", 0, 1e9)
    train_photos: int = _setting(0, "Use about this many training photos, validation included; 0 for all.")
    test_photos: int = _setting(0, "Use about this many test photos; 0 for all.")
    validation_share: float = _setting(0.1, "The share of training photos that picks the epoch.", 0.001, 0.5)
    single_levels: int = _setting(0, "Train single-bias models at this many levels; 0 for all.")
    seed: int = _setting(0, "The first seed of the new weights, the drawn levels and the order.", 0, 2**30)
    cache: bool = _setting(True, "Keep the frozen trunk's features on disk.")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, (low, high) = getattr(self, field.name), field.metadata["range"]
            kind = type(field.default)
            if not isinstance(value, int | float if kind is float else kind) or not low <= value <= high:
                limits = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
                raise DcamError(f"{field.name} must be {limits} ({kind.__name__}); received {value!r}")


_QUICK = Settings(
    epochs=6,
    batch_size=32,
    learning_rate=1e-3,
    cosine_decay=True,
    cam_weight=50.0,
    level_weight=10.0,
    train_photos=1000,
    test_photos=500,
    single_levels=2,
)
PRESETS = {
    "smoke": dataclasses.replace(
        _QUICK, epochs=2, batch_size=8, train_photos=20, test_photos=10, single_levels=1
    ),
    "quick": _QUICK,
    "paper": Settings(),
}


RECIPES = ("paper",)


def preset_settings(preset: str, recipe: str | None = None, **overrides: Any) -> Settings:
    check_choice("recipe", recipe or "paper", RECIPES)
    check_choice("preset", preset, PRESETS)
    for name in overrides:
        check_choice("setting", name, [field.name for field in dataclasses.fields(Settings)])
    return dataclasses.replace(PRESETS[preset], **overrides)
