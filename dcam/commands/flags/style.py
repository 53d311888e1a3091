"""Flags for the look of an overlay."""

from typing import TYPE_CHECKING, Any

from dcam.commands.script import Script

if TYPE_CHECKING:
    from dcam.cams.overlay import OverlayStyle


def style_flags(script: Script) -> None:
    script.flag("opacity", float, "From 0, the photo alone, to 1, the map alone. Default: 0.5.")
    script.flag("colour_map", str, "One of Matplotlib's, such as turbo or viridis. Default: inferno.")


def take_style(options: dict[str, Any]) -> "OverlayStyle":
    """Removes the flags of `style_flags` from `options`."""
    from dcam.cams.overlay import OverlayStyle

    return OverlayStyle(**{name: options.pop(name) for name in ("opacity", "colour_map") if name in options})
