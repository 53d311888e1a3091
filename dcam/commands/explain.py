"""Classifies photos and draws their heatmaps.

    dcam explain --model=DIR --out=DIR [--label=CLASS] [--method=NAME] PHOTO_OR_FOLDER...

Writes overlays/ at each photo's own size, contact_sheet.png, cams.npz and explanations.csv. For a
captioner, words/ has a map for each word.
"""

from collections.abc import Sequence
from pathlib import Path

from dcam.commands import shared_flags
from dcam.commands.script import Script
from dcam.errors import DcamError


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    shared_flags.model_flag(script)
    script.flag("out", str, None, "A new or empty folder for the results.", required=True)
    script.flag("label", str, None, "The class or caption to explain. Default: each photo's predicted one.")
    others = "gradcam, gradcam++, xgradcam, hirescam, layercam, scorecam, eigencam or ablationcam"
    script.flag("method", str, None, f"{others}. Default: the map that the model was trained to give.")
    shared_flags.strict_flag(script)

    def explain(
        model: str, out: str, strict: bool, label: str | None = None, method: str | None = None
    ) -> None:
        from dcam.api.debiased_model import load
        from dcam.api.photo_files import explain_files

        if not script.arguments:
            raise DcamError("name at least one photo or folder to explain")
        paths, folder = [Path(argument).expanduser() for argument in script.arguments], Path(out).expanduser()
        done, skipped = explain_files(load(model), paths, folder, label, strict, method)
        print(f"Explained {done} of {done + skipped} photos: {folder / 'contact_sheet.png'}")

    script.run(explain, takes_arguments=True)
