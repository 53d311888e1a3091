"""Shows a photo at each level of each bias, so that you can match the levels to your camera.

    dcam preview --out=preview.png [--bias=fog --levels=1,2,4] [PHOTO]
    dcam preview --out=dusk.png --bias=day_to_night DAY_PHOTO NIGHT_PHOTO

Without a photo it draws one of the built-in scenes.
"""

from collections.abc import Sequence
from pathlib import Path

from dcam.commands.flags.data import bias_flags, parse_levels
from dcam.commands.script import Script
from dcam.errors import DcamError


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    script.flag("out", Path, "A new .png file.", required=True)
    bias_flags(script)

    def preview(out: Path, bias: str | None = None, levels: list[str] | None = None) -> None:
        import numpy as np

        from dcam.biases import BIASES, chosen
        from dcam.data import images, scenes
        from dcam.data.example import Example
        from dcam.data.feeding import BUILT_IN
        from dcam.data.working_copies import working_copy
        from dcam.io.storage import staged
        from dcam.report.bias_table import previews
        from dcam.report.style import paper_style

        biases = chosen(bias or list(BIASES), parse_levels(levels)).components
        if out.suffix.lower() != ".png" or out.exists():
            raise DcamError(f"--out={out}: must name a .png file that does not exist yet")
        needs_night = biases[0].name == "day_to_night"
        if len(script.arguments) not in (0, 1 + needs_night):
            wanted = "a day photo and a night photo" if needs_night else "one photo"
            raise DcamError(f"name {wanted}; received {len(script.arguments)}")
        day = scenes.draw(0, rng := np.random.default_rng(0))[0]
        named = [working_copy(images.stored_form(file)[0], BUILT_IN, (0, 0)) for file in script.arguments]
        photo, *night = named or map(images.encode, (day, scenes.described.night(day, rng)))
        with paper_style(), staged(out) as draft:
            figure = previews(Example("", (), photo, degraded=tuple(night)), biases)
            figure.savefig(draft, format="png", dpi=170)
        print(f"Wrote {out}")

    script.run(preview, takes_arguments=True)
