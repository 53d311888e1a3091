"""The deep recipe: the model stays frozen, and gains a gate, a front end and adapters.

`front_end.py` and `adapters.py` have the layers. `front_end_fit.py` fits the gate and the front end to the
clean photos' pixels. `recipe.py` then trains the adapters, so that the last block's output and the map match
the teacher's on the clean photo.
"""

import dataclasses

from dcam.errors import DcamError
from dcam.recipes.matching import MatchingSettings
from dcam.settings import Changes, setting


@dataclasses.dataclass(frozen=True)
class DeepSettings(MatchingSettings):
    epochs: int = 2
    batch_size: int = 16
    learning_rate: float = 2e-3
    warm_up: float = 0.05
    cam_weight: float = 0.0
    correlation_weight: float = 200.0
    jpeg_share: float = 0.7
    clean_share: float = 0.03
    retrained_share: float = 0.55
    control_rate_factor: float = 0.1
    adapter_cost: float = setting(0.05, "The adapters' share of the model's work.", 0, 1)

    recipe_path = "dcam.recipes.deep.recipe:DeepRecipe"

    @classmethod
    def preset_changes(cls, preset: str, chosen: Changes, backbone: str, photos: int) -> Changes:
        # Correlation did better than the squared error under simulated blur, but soft labels were tuned on
        # real pairs with the latter. A user who sets the squared error's weight gets that term alone.
        is_squared = chosen.get("soft_labels") or "cam_weight" in chosen
        changes = super().preset_changes(preset, chosen, backbone, photos)
        return {**changes, "cam_weight": 300.0, "correlation_weight": 0.0} if is_squared else changes

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.adapter_cost:
            raise DcamError(
                "adapter_cost must be above 0; to retrain the model's own layers, use --recipe=full"
            )
