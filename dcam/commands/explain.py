"""Classifies photos and videos, and draws their heatmaps.

    dcam explain --model=DIR_OR_FILE --out=DIR [--label=CLASS] [--compare] [--every=SECONDS] FILE_OR_FOLDER...

Writes overlays/, contact_sheet.png, cams.npz and explanations.csv. A video, an animation or a stack gets an
MP4 in overlays/, and a row for each frame. For a captioner, words/ has a map for each word.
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
    script.flag(
        "every", float, "Take a video's frame every so many seconds. Default: all.", lower_bound=0.001
    )
    style_flags(script)
    strict_flag(script)

    def explain(out: Path, label: str | None = None, **options: Any) -> None:
        from dcam.api.photo_files import explain_files

        if not script.arguments:
            raise DcamError("name at least one photo, video or folder to explain")
        require_unused(out)
        style, method = take_style(options), options.pop("method", None)
        model = take_model(options, script.arguments)
        done, skipped = explain_files(
            model, script.arguments, out, label, method=method, style=style, **options
        )
        first = "comparison_sheet.png" if options["compare"] else "contact_sheet.png"
        videos = [overlay for overlay in done if overlay.suffix == ".mp4"]
        shown = videos[0] if videos == done[:1] == done else out / first
        print(f"Explained {len(done)} of {len(done) + skipped} {'files' if videos else 'photos'}: {shown}")

    script.run(explain, takes_arguments=True)
