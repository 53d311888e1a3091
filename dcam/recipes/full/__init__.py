"""Muon retrains every layer, so that each block's output matches the teacher's on the clean photo."""

import dataclasses

from dcam.recipes.matching import MatchingSettings
from dcam.settings import Changes, LevelSettings


@dataclasses.dataclass(frozen=True)
class FullSettings(MatchingSettings, LevelSettings):
    epochs: int = 3
    batch_size: int = 32
    learning_rate: float = 1e-3
    cam_weight: float = 30.0
    level_weight: float = 100.0
    clean_share: float = 0.15
    control_rate_factor: float = 0.3

    recipe_path = "dcam.recipes.full.recipe:FullRecipe"

    @classmethod
    def preset_changes(cls, preset: str, chosen: Changes, backbone: str, photos: int) -> Changes:
        is_gentle = preset == "quick" and backbone in ("vit_base", "dinov2_small")
        changes = super().preset_changes(preset, chosen, backbone, photos)
        return {**changes, "learning_rate": 3e-4} if is_gentle else changes
