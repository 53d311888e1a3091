"""The presets, and how a backbone, an earlier run and the user's flags change them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from dcam.errors import DcamError, check_choice
from dcam.settings import Settings
from dcam.training.recipes import RECIPES, Recipe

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
    vocabulary_size=1500,
    decoder_units=256,
    decoder_epochs=40,
    decoder_learning_rate=3e-3,
    steady_maps=True,
)
PRESETS = {
    "smoke": dataclasses.replace(
        _QUICK,
        epochs=2,
        batch_size=8,
        train_photos=20,
        test_photos=10,
        single_levels=1,
        decoder_units=16,
        decoder_epochs=2,
    ),
    "quick": _QUICK,
    "paper": Settings(),
}


def preset_settings(
    preset: str,
    recipe: str,
    flags: Mapping[str, Any],
    photos: int | None = None,
    quick_changes: Mapping[str, Mapping[str, Any]] | None = None,
    recorded: Mapping[str, Any] | None = None,
) -> tuple[Settings, Recipe]:
    """The settings of the teacher and of the paper's variants, and the named recipe with its own.

    Args:
        flags: the settings that the user gave. They hold for both, and outrank all the rest.
        photos: how many training photos the dataset has.
        quick_changes: a backbone's changes to the `quick` preset, by recipe.
        recorded: the settings of the run that is being resumed, which outrank today's preset.
    """
    check_choice("recipe", recipe, RECIPES)
    check_choice("preset", preset, PRESETS)
    owners = {
        f.name: each for each in reversed(RECIPES.values()) for f in dataclasses.fields(each.settings_type)
    }
    kind, base = RECIPES[recipe], vars(PRESETS[preset])
    for name in flags:
        check_choice("setting", name, sorted(owners))
        if name not in vars(kind.settings_type()):
            owner = owners[name].name
            raise DcamError(f"{name} applies only to the {owner} recipe; add --recipe={owner}")

    def settled(recipe_type: type[Recipe], values: Mapping[str, Any]) -> Settings:
        names = vars(recipe_type.settings_type())
        kept = {n: recorded[key] for n in names if recorded and (key := recipe_type.prefix + n) in recorded}
        return recipe_type.settings_type(**{**values, **kept, **{n: flags[n] for n in flags if n in names}})

    tuned = quick_changes if quick_changes and preset == "quick" else {}
    own_record = {name.removeprefix(kind.prefix): value for name, value in (recorded or {}).items()}
    kind = kind.form(given := {**own_record, **flags})
    changes = kind.preset_changes(preset, photos, tuned.get(recipe, {}), given)
    # The teacher and all variants must see the same photos at the same levels.
    shared: dict[str, Any] = {
        name: changes[name] for name in ("train_photos", "test_photos", "single_levels") if name in changes
    }
    paper = settled(RECIPES["paper"], {**base, **tuned.get("paper", {}), **shared})
    return paper, kind(paper if recipe == "paper" else settled(kind, base | changes))
