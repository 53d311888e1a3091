"""The recipes, one folder each: its config in `__init__.py`, and its `Recipe` in `recipe.py`."""

from collections.abc import Collection, Iterable

from dcam.errors import DcamError, check_choice
from dcam.registries import RECIPES


def require_used(flags: Iterable[str], recipe: str, used: Collection[str]) -> None:
    """Refuses a setting that would do nothing."""
    for name in flags:
        check_choice("setting", name, sorted({each for kind in RECIPES.values() for each in kind.declared()}))
        if name not in used:
            owners = " or ".join(other for other, kind in RECIPES.items() if name in kind.declared())
            raise DcamError(
                f"{name} does nothing for the {recipe} recipe; leave it out, or use the {owners} recipe"
            )
