"""Flags for the settings, and for where a run is carried out."""

from collections.abc import Collection

from dcam.commands.script import Script
from dcam.registries import RECIPES
from dcam.settings import Settings, TeacherSettings


def settings_flags(script: Script, names: Collection[str]) -> None:
    for name, field in Settings.declared().items():
        if name in names:
            script.flag(name, type(field.default), field.metadata["help"])


def recipe_flags(script: Script, recipes: Collection[str], without: Collection[str] = ()) -> None:
    """A flag for each setting of those recipes. Its help names them, unless all have it."""
    fields = {
        name: field
        for recipe in sorted(recipes, reverse=True)
        for name, field in RECIPES[recipe].declared().items()
    }
    for name in (name for name in fields if name not in without):
        owners = [
            recipe for recipe in recipes if name in {*RECIPES[recipe].declared(), *TeacherSettings.declared()}
        ]
        only = f" Only for {' and '.join(owners)}." if len(owners) < len(recipes) else ""
        script.flag(name, type(fields[name].default), fields[name].metadata["help"] + only)


def server_flags(script: Script) -> None:
    script.flag("strategy", str, "one (the default), mirrored (all GPUs), multi_worker (TF_CONFIG) or slurm.")
    script.flag("dry_run", bool, "Print the plan, its cache and its time, and stop.", False)
