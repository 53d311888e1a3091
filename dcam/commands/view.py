"""Shows a model's heatmaps in a browser, before and after debiasing, under a fault whose level you drag.

    dcam view --model=DIR_OR_FILE [--port=N] [PHOTO_OR_FOLDER...]

The page is served to this machine alone, and needs no connection. Stop it with Ctrl-C.
"""

import importlib.util
import sys
import threading
import webbrowser
from collections.abc import Sequence
from typing import Any

from dcam.commands.flags.model import MAPPING, any_model_flags, take_model
from dcam.commands.flags.style import style_flags, take_style
from dcam.commands.script import Script
from dcam.errors import DcamError


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    any_model_flags(script, MAPPING)
    script.flag("port", int, "Default: the first free one from 7860.", lower_bound=1, upper_bound=65535)
    script.flag("browser", bool, "Open the page in a browser, if run from a terminal.", True)
    style_flags(script)

    def view(browser: bool, port: int | None = None, **options: Any) -> None:
        if not all(map(importlib.util.find_spec, ("flask", "waitress"))):
            raise DcamError("the viewer needs its extra: pip install 'dcam[view]'")
        from dcam.api.comparison import Comparison
        from dcam.commands.viewer import Viewer, listening

        paths, style = script.arguments, take_style(options)
        server = listening(Viewer(Comparison(take_model(options, paths), style), paths), port)
        address = f"http://127.0.0.1:{server.effective_port}"
        print(f"Open {address} in a browser. Ctrl-C stops it.", flush=True)
        if browser and sys.stdout.isatty():
            webbrowser.open(address)
        # In the main thread, the server would swallow Ctrl-C.
        threading.Thread(target=server.run, daemon=True).start()
        threading.Event().wait()

    script.run(view, takes_arguments=True)
