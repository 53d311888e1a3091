"""Shows a model's heatmaps in a browser, before and after debiasing, under a fault whose level you drag.

    dcam view --model=DIR_OR_FILE [--port=N] [PHOTO_OR_FOLDER...]

The page is served to this machine alone, and needs no connection. Stop it with Ctrl-C.
"""

import importlib.util
import os
import sys
import threading
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands import shared_flags
from dcam.commands.script import Script
from dcam.errors import DcamError


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    shared_flags.any_model_flags(script)
    script.flag("port", int, None, "Default: the first free one from 7860.", lower_bound=1, upper_bound=65535)
    script.flag("browser", bool, True, "Open the page in a browser, if run from a terminal.")
    shared_flags.style_flags(script)

    def view(browser: bool, port: int | None = None, **options: Any) -> None:
        if not importlib.util.find_spec("gradio"):
            raise DcamError("the viewer needs its extra: pip install 'dcam[view]'")
        os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
        from dcam.api.comparison import Comparison
        from dcam.commands.viewer import Viewer, serving

        paths = [Path(each).expanduser() for each in script.arguments]
        style = shared_flags.take_style(options)
        with serving(Viewer(Comparison(shared_flags.take_model(options), style), paths), port) as address:
            print(f"Open {address} in a browser. Ctrl-C stops it.", flush=True)
            if browser and sys.stdout.isatty():
                webbrowser.open(address)
            threading.Event().wait()

    script.run(view, takes_arguments=True)
