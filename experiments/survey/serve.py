"""Runs one of the two user studies in the browser, and stores each answer in OUT/answers.sqlite.

    dcam survey serve --stimuli=DIR --study=truthfulness|helpfulness --consent=consent.txt --out=DIR

Participants open http://HOST:PORT/?id=THEIR_ID. After a restart, everyone carries on where they were.
"""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.script import Script
from dcam.errors import DcamError, check_choice
from dcam.io.files import read_text
from dcam.io.storage import hold

from . import require
from .flow import STUDIES
from .stimulus_set import Stimuli
from .store import Store

_SERVER: dict[str, Any] = {"threads": 8, "connection_limit": 1000, "asyncore_use_poll": True}
_SERVER |= {"max_request_body_size": 2**16}


def design_flags(script: Script) -> None:
    script.flag("stimuli", Path, "The --out of `dcam survey stimuli`.", required=True)
    script.flag("study", str, "truthfulness or helpfulness.", required=True)
    script.flag("out", Path, "The folder for the answers.", required=True)
    script.flag("choose", list, "Numbers from shortlist.html, to show in place of their classes' picks.")
    script.flag("seed", int, "The seed of the conditions.", 0, lower_bound=0)


def _serve(
    stimuli: Path,
    study: str,
    out: Path,
    seed: int,
    consent: Path,
    allowed_misses: int,
    host: str,
    port: int,
    choose: Sequence[str] = (),
    screening: Sequence[str] = (),
    rename: Sequence[str] = (),
    code: str | None = None,
    screened_out_code: str | None = None,
) -> None:
    require("flask")
    require("waitress")
    import waitress

    from .app import create_app

    check_choice("study", study, STUDIES)
    if not (text := read_text(consent).strip()):
        raise DcamError(f"{consent}: is empty; it must hold your consent form")
    shown = Stimuli.read(stimuli).renamed(rename)
    shown = shown.with_screening(screening, shown.chosen(choose)) if screening else shown
    setup: dict = shown.setup(study, choose, seed, allowed_misses) | {"consent": text, "simulated": False}
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with hold(out / ".lock", out):
        pictures = shown.pictures([*setup["chosen"], *shown.practice])
        app = create_app(Store.for_setup(out, setup), pictures, code, screened_out_code)
        try:
            server = waitress.create_server(app, host=host, port=port, **_SERVER)
        except (OSError, ValueError) as error:
            raise DcamError(f"cannot listen on --host={host} --port={port}: {error}") from error
        port = getattr(server, "effective_port", port)
        print(f"Serving the {study} study at http://{host}:{port}/?id=THEIR_ID", flush=True)
        server.run()


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    design_flags(script)
    script.flag("consent", Path, "Your consent form, as plain text.", required=True)
    script.flag("allowed_misses", int, "Of the four screening questions.", 0, lower_bound=0, upper_bound=4)
    script.flag("code", str, "One completion code for all. Default: a random one for each.")
    script.flag("screened_out_code", str, "A code for those who fail the screening. Default: none.")
    script.flag("screening", list, "Four numbers from shortlist.html, for the four screening questions.")
    script.flag("rename", list, "Plainer names for labels, such as tench=fish.")
    script.flag("host", str, "The address to listen on.", "127.0.0.1")
    script.flag("port", int, "The port; 0 takes a free one.", 8000, lower_bound=0, upper_bound=65535)
    script.run(_serve, tensorflow=False)


if __name__ == "__main__":
    main()
