"""Shows a photo at each level of each bias, so that you can match the levels to your camera.

    dcam preview --out=preview.png [--bias=fog --levels=1,2,4] [PHOTO]
    dcam preview --out=dusk.png --bias=day_to_night DAY_PHOTO NIGHT_PHOTO

Without a photo it draws one of the built-in scenes.
"""

from collections.abc import Sequence
from pathlib import Path

from dcam.commands import shared_flags
from dcam.commands.script import Script
from dcam.errors import DcamError


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("out", str, None, "A new .png file.", required=True)
    shared_flags.bias_flags(script)

    def preview(out: str, bias: str | None = None, levels: list[str] | None = None) -> None:
        import numpy as np

        from dcam.biases import BIASES, chosen
        from dcam.data import images, scenes
        from dcam.data.example import Example
        from dcam.report.bias_table import previews
        from dcam.report.style import paper_style
        from dcam.storage import staged

        target, biases = (
            Path(out).expanduser(),
            chosen(bias or list(BIASES), shared_flags.parse_levels(levels)).components,
        )
        if target.suffix.lower() != ".png" or target.exists():
            raise DcamError(f"--out={out}: must name a .png file that does not exist yet")
        needs_night = biases[0].name == "day_to_night"
        if len(script.arguments) not in (0, 1 + needs_night):
            wanted = "a day photo and a night photo" if needs_night else "one photo"
            raise DcamError(f"name {wanted}; received {len(script.arguments)}")
        photo, *night = [images.stored_form(Path(name).expanduser()) for name in script.arguments] or [
            images.encode(day := scenes.draw(0, rng := np.random.default_rng(0))[0]),
            images.encode(scenes.described.night(day, rng)),
        ]
        with paper_style(), staged(target) as draft:
            previews(Example("", (), photo, degraded=tuple(night)), biases).savefig(
                draft, format="png", dpi=170
            )
        print(f"Wrote {target}")

    script.run(preview, takes_arguments=True)
