"""Classifies photos and draws their heatmaps.

    dcam explain --model=DIR_OR_FILE --out=DIR [--label=CLASS] [--method=NAME] [--compare] PHOTO_OR_FOLDER...

Writes overlays/ at each photo's own size, contact_sheet.png, cams.npz and explanations.csv. For a
captioner, words/ has a map for each word.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.flags.data import strict_flag
from dcam.commands.flags.model import any_model_flags, take_model
from dcam.commands.flags.style import style_flags, take_style
from dcam.commands.script import Script, one_of
from dcam.errors import DcamError
from dcam.io.storage import require_unused
from dcam.registries import GRADIENT_CAMS, OTHER_CAMS


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    any_model_flags(script)
    script.flag("out", Path, "A new or empty folder for the results.", required=True)
    script.flag("label", str, "The class or caption to explain. Default: each photo's predicted one.")
    others = one_of([*GRADIENT_CAMS, *OTHER_CAMS])
    script.flag("method", str, f"{others}. Default: the map that the model was trained to give.")
    script.flag("compare", bool, "Also draw each map beside that of the model before debiasing.", False)
    style_flags(script)
    strict_flag(script)

    def explain(out: Path, label: str | None = None, **options: Any) -> None:
        from dcam.api.photo_files import explain_files

        if not script.arguments:
            raise DcamError("name at least one photo or folder to explain")
        require_unused(out)
        style, method = take_style(options), options.pop("method", None)
        model = take_model(options, script.arguments)
        done, skipped = explain_files(
            model, script.arguments, out, label, method=method, style=style, **options
        )
        first = "comparison_sheet.png" if options["compare"] else "contact_sheet.png"
        print(f"Explained {done} of {done + skipped} photos: {out / first}")

    script.run(explain, takes_arguments=True)
