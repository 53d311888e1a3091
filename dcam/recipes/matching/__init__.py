"""What `deep` and `full` share: they reach into all of the model, and match the teacher's features too."""

import dataclasses
from typing import ClassVar

from dcam.settings import SMOKE, Changes, Settings, setting

_PAPER = {"epochs": 20, "batch_size": 64, "train_photos": 0, "test_photos": 0, "single_levels": 0}
_TRANSFORMER = {"train_photos": 1200, "test_photos": 200, "epochs": 2, "batch_size": 16}
_MOST_QUICK_EPOCHS = 10


@dataclasses.dataclass(frozen=True)
class MatchingSettings(Settings):
    """The defaults are those of the `quick` preset."""

    cosine_decay: bool = True
    train_photos: int = 3000
    test_photos: int = 500
    single_levels: int = 1
    feature_weight: float = setting(1000.0, "The weight of the teacher's features.", 0, 1e9)
    correlation_weight: float = setting(0.0, "The weight of 1 - the maps' PCC.", 0, 1e9)
    jpeg_share: float = setting(0.0, "The share of biased photos that are saved as a camera would.", 0, 1)
    clean_share: float = setting(0.0, "The share of each epoch's photos that are left clean.", 0, 0.9)
    retrained_share: float = setting(1.0, "The last share of the layers that is changed.", 0, 1)
    control_rate_factor: float = setting(
        1.0, "Multiplies learning_rate for the fine-tuned controls and for a bundle.", 1e-9, 1e3
    )

    quick_by_backbone: ClassVar[dict[str, Changes]] = {
        "inception_v3": {"test_photos": 300},
        "vit_base": _TRANSFORMER,
        "dinov2_small": _TRANSFORMER,
    }

    @classmethod
    def preset_changes(cls, preset: str, chosen: Changes, backbone: str, photos: int) -> Changes:
        if preset != "quick":
            return SMOKE if preset == "smoke" else _PAPER
        # A small dataset makes up for its size with more epochs. Soft labels need at least three.
        least = max(cls.epochs, 3) if chosen.get("soft_labels") else cls.epochs
        epochs = min(max(least * cls.train_photos // (photos or cls.train_photos), least), _MOST_QUICK_EPOCHS)
        return {"epochs": epochs, **cls.quick_by_backbone.get(backbone, {})}
