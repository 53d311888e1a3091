"""Runs one of the two user studies in the browser, and stores each answer in OUT/answers.sqlite.

    dcam survey serve --stimuli=DIR --study=truthfulness|helpfulness --consent=consent.txt --out=DIR

Participants open http://HOST:PORT/?id=THEIR_ID. A restart needs only --stimuli and --out: the design
is stored with the answers, and everyone carries on where they were.
"""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dcam.commands.script import Script
from dcam.errors import DcamError, check_choice
from dcam.io.files import read_text
from dcam.io.storage import hold

from . import require
from .flow import STUDIES
from .stimulus_set import Stimuli
from .store import FILE, Store

_SERVER: dict[str, Any] = {"threads": 8, "connection_limit": 1000, "asyncore_use_poll": True}
_SERVER |= {"max_request_body_size": 2**16}


def design_flags(script: Script, is_new: bool = True) -> None:
    script.flag("stimuli", Path, "The --out of `dcam survey stimuli`.", required=True)
    script.flag("study", str, "truthfulness or helpfulness.", required=is_new)
    script.flag("out", Path, "The folder for the answers.", required=True)
    script.flag("choose", list, "Numbers from shortlist.html, to show in place of their classes' picks.")
    script.flag("seed", int, "The seed of the conditions. Default: 0.", lower_bound=0)


def _design(
    shown: Stimuli,
    began: Mapping[str, Any],
    study: str | None = None,
    consent: Path | None = None,
    seed: int | None = None,
    allowed_misses: int | None = None,
    choose: Sequence[str] = (),
    screening: Sequence[str] = (),
    rename: Sequence[str] = (),
) -> dict[str, Any]:
    """What the flags leave open is as the survey `began`, if it has."""
    if not began and not (study and consent):
        raise DcamError(f"a new survey needs --{'consent' if study else 'study'}")
    check_choice("study", study := study or began["study"], STUDIES)
    if not (text := read_text(consent).strip() if consent else began.get("consent")):
        raise DcamError(f"{consent or '--consent'}: is empty; it must hold your consent form")
    if not set(began.get("labels", ())) <= set(map(str, shown.photos)):
        raise DcamError(
            f"{shown.folder}: lacks the photos of this survey; give the --stimuli that it began with"
        )
    shown, choose = shown.renamed(rename), choose or list(map(str, began.get("chosen", ())))
    shown = dataclasses.replace(shown, practice=began.get("practice", shown.practice))
    shown = shown.with_screening(screening, shown.chosen(choose)) if screening else shown
    seed = began.get("seed", 0) if seed is None else seed
    misses = began.get("allowed_misses", 0) if allowed_misses is None else allowed_misses
    setup = shown.setup(study, choose, seed, misses) | {"consent": text, "simulated": False}
    return setup | {"labels": began["labels"]} if began and not rename else setup


def _serve(stimuli: Path, out: Path, host: str, port: int, **flags: Any) -> None:
    require("flask")
    require("waitress")
    import waitress

    from .app import create_app

    codes: dict = {name: flags.pop(name) for name in ("code", "screened_out_code") if name in flags}
    shown = Stimuli.read(stimuli)
    setup = _design(shown, Store(out).setup if (out / FILE).exists() else {}, **flags)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with hold(out / ".lock", out):
        pictures = shown.pictures([*setup["chosen"], *setup["practice"]])
        store = Store.for_setup(out, setup)
        codes = store.codes(codes)
        app = create_app(store, pictures, codes.get("code"), codes.get("screened_out_code"))
        try:
            server = waitress.create_server(app, host=host, port=port, **_SERVER)
        except (OSError, ValueError) as error:
            raise DcamError(f"cannot listen on --host={host} --port={port}: {error}") from error
        port = getattr(server, "effective_port", port)
        print(f"Serving the {setup['study']} study at http://{host}:{port}/?id=THEIR_ID", flush=True)
        server.run()


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    design_flags(script, is_new=False)
    script.flag("consent", Path, "Your consent form, as plain text.")
    script.flag(
        "allowed_misses", int, "Of the four screening questions. Default: 0.", lower_bound=0, upper_bound=4
    )
    script.flag("code", str, "One completion code for all. Default: a random one for each.")
    script.flag("screened_out_code", str, "A code for those who fail the screening. Default: none.")
    script.flag("screening", list, "Four numbers from shortlist.html, for the four screening questions.")
    script.flag("rename", list, "Plainer names for labels, such as tench=fish.")
    script.flag("host", str, "The address to listen on.", "127.0.0.1")
    script.flag("port", int, "The port; 0 takes a free one.", 8000, lower_bound=0, upper_bound=65535)
    script.run(_serve, tensorflow=False)


if __name__ == "__main__":
    main()
