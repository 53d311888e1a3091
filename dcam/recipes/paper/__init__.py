"""The paper's recipe: Adam retrains the last block and the heads, on the trunk's cached features."""

import dataclasses

from dcam.registries import BACKBONES
from dcam.settings import SMOKE, Changes, LevelSettings, TeacherSettings

_QUICK = {"epochs": 6, "batch_size": 32, "train_photos": 1000, "test_photos": 500, "single_levels": 2}
_QUICK_RATES = {"learning_rate": 1e-3, "cosine_decay": True, "cam_weight": 50.0, "level_weight": 10.0}
_QUICK_CAPTIONS = {"vocabulary_size": 1500, "decoder_learning_rate": 3e-3, "steady_maps": True}


@dataclasses.dataclass(frozen=True)
class PaperSettings(TeacherSettings, LevelSettings):
    """The defaults are the paper's own. Under any recipe, a new teacher is trained with these."""

    recipe_path = "dcam.recipes.paper.recipe:PaperRecipe"

    @classmethod
    def preset_changes(cls, preset: str, chosen: Changes, backbone: str, photos: int) -> Changes:
        if preset == "paper":
            return {}
        brief = {**_QUICK_RATES, **_QUICK_CAPTIONS}
        if preset == "smoke":
            return {**brief, **SMOKE, "decoder_units": 16, "decoder_epochs": 2}
        tuned = BACKBONES[backbone].quick if backbone in BACKBONES else {}
        return {**brief, **_QUICK, "decoder_units": 256, "decoder_epochs": 40, **tuned}
