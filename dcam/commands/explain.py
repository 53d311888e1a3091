"""Classifies photos and draws their heatmaps.

    dcam explain --model=DIR_OR_FILE --out=DIR [--label=CLASS] [--method=NAME] [--compare] PHOTO_OR_FOLDER...

Writes overlays/ at each photo's own size, contact_sheet.png, cams.npz and explanations.csv. For a
captioner, words/ has a map for each word.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands import shared_flags
from dcam.commands.script import Script
from dcam.errors import DcamError


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    shared_flags.any_model_flags(script)
    script.flag("out", str, None, "A new or empty folder for the results.", required=True)
    script.flag("label", str, None, "The class or caption to explain. Default: each photo's predicted one.")
    others = "gradcam, gradcam++, xgradcam, hirescam, layercam, scorecam, eigencam or ablationcam"
    script.flag("method", str, None, f"{others}. Default: the map that the model was trained to give.")
    script.flag("compare", bool, False, "Also draw each map beside that of the model before debiasing.")
    shared_flags.style_flags(script)
    shared_flags.strict_flag(script)

    def explain(out: str, label: str | None = None, **options: Any) -> None:
        from dcam.api.photo_files import explain_files

        if not script.arguments:
            raise DcamError("name at least one photo or folder to explain")
        paths, folder = [Path(argument).expanduser() for argument in script.arguments], Path(out).expanduser()
        style, model = shared_flags.take_style(options), shared_flags.take_model(options)
        done, skipped = explain_files(model, paths, folder, label, style=style, **options)
        first = "comparison_sheet.png" if options["compare"] else "contact_sheet.png"
        print(f"Explained {done} of {done + skipped} photos: {folder / first}")

    script.run(explain, takes_arguments=True)
