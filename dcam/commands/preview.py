"""Shows a photo at each level of each bias, so that you can match the levels to your camera.

    dcam preview --out=preview.png [--bias=fog --levels=1,2,4] [PHOTO]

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

    def preview(out: str, bias: str = "all", levels: list[str] | None = None) -> None:
        import numpy as np

        from dcam.biases import chosen
        from dcam.data import images, scenes
        from dcam.data.example import Example
        from dcam.report.bias_table import previews
        from dcam.report.style import paper_style
        from dcam.storage import staged

        target, biases = Path(out).expanduser(), chosen(bias, shared_flags.parse_levels(levels)).components
        if target.suffix.lower() != ".png" or target.exists():
            raise DcamError(f"--out={out}: must name a .png file that does not exist yet")
        if len(script.arguments) > 1:
            raise DcamError(f"name one photo; received {len(script.arguments)}")
        if script.arguments:
            photo = images.stored_form(Path(script.arguments[0]))
        else:
            photo = images.encode(scenes.draw(0, np.random.default_rng(0))[0])
        with paper_style(), staged(target) as draft:
            previews(Example("", (), photo), biases).savefig(draft, format="png", dpi=170)
        print(f"Wrote {target}")

    script.run(preview, takes_arguments=True)
