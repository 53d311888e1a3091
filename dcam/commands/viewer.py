"""The server of `dcam view`. A request names all the controls' values, so no answer depends on an earlier."""

import contextlib
import functools
import logging
import math
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import flask
import jinja2
import numpy as np
import waitress
from PIL import Image
from werkzeug.exceptions import HTTPException

from dcam.api.comparison import Comparison, Panel, Reference
from dcam.data import examples, scenes
from dcam.data.imagenet import NAMES
from dcam.data.images import read_samples
from dcam.data.named_photos import named_photos, require_present
from dcam.errors import DcamError
from dcam.report.html import picture_url

MAX_UPLOAD_MB = 200
_USUAL_PORTS = range(7860, 7960)
_PREDICTED = -1
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("dcam.commands", "."), autoescape=True)


class Viewer:
    """The page, and the panels for any values of its controls."""

    def __init__(self, comparison: Comparison, paths: Sequence[Path]) -> None:
        require_present(paths)
        self._comparison, self._photos = comparison, _listed(paths) if paths else _examples()
        self._classes = [_text(NAMES.get(name, name)) for name in comparison.model.classes]
        self._reference = functools.lru_cache(16)(self._make_reference)
        trained = [name for name in comparison.model.biases if name in comparison.faults]
        self.first_fault = (trained or ["blur"])[0]
        self.answer(0, _PREDICTED, self.first_fault, 0)  # The models compile before the page opens.

    def _make_reference(self, photo: int, class_number: int) -> Reference:
        asked = None if class_number == _PREDICTED else class_number
        return self._comparison.reference(self._photos[photo][1](), asked)

    def add_photo(self, name: str, file: Path) -> int:
        """Returns its number. Only a small copy is kept, in memory."""
        self._photos.append((_text(name), self._comparison.small(_read(file, name)).copy))
        return len(self._photos) - 1

    def answer(self, photo: int, class_number: int, fault: str, level: float) -> str:
        """The panels as HTML. The pictures are inside it, so that a move of the slider is one request."""
        model, bias = self._comparison.model, self._comparison.faults.get(fault)
        panels = _TEMPLATES.get_template("viewer_panels.html.jinja")
        try:
            if bias is None or not 0 <= photo < len(self._photos):
                raise DcamError("The viewer was started again; reload this page.")
            if not bias.span[0] <= level <= bias.span[1]:
                raise DcamError(
                    "The level of {} must be a number from {:g} to {:g}.".format(_words(fault), *bias.span)
                )
            reference = self._reference(photo, class_number)
        except DcamError as error:
            return panels.render(error=_text(error))
        return panels.render(
            panels=self._comparison.panels(reference, fault, level),
            photo=self._photos[photo][0],
            mapped=self._classes[reference.class_number],
            fault=f"{_words(fault)}, {bias.describe(level)}",
            untrained=_words(", ".join(model.biases)) if fault not in model.biases else "",
            address=_address,
            words=_words,
        )

    def page(self) -> str:
        faults = {}
        for name, bias in self._comparison.faults.items():
            step = 10.0 ** math.floor(math.log10((bias.span[1] - bias.span[0]) / 25))
            slider = {"min": bias.span[0], "max": bias.span[1], "step": step, "value": bias.few_levels(2)[0]}
            faults[name] = {key: f"{x:g}" for key, x in slider.items()} | {"unit": bias.axis_label}
        return _TEMPLATES.get_template("viewer.html.jinja").render(
            photos=[name for name, _ in self._photos],
            classes=self._classes,
            faults=faults,
            first_fault=self.first_fault,
            most_megabytes=MAX_UPLOAD_MB,
            words=_words,
        )


def create_app(viewer: Viewer) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    # Another site could otherwise point its own name at this machine, and read the photos.
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]
    app.get("/")(viewer.page)

    @app.get("/panels")
    def panels() -> str:
        given = flask.request.args
        numbers = given.get("photo", -1, int), given.get("class", _PREDICTED, int)
        return viewer.answer(*numbers, given.get("fault", ""), given.get("level", math.nan, float))

    @app.put("/photos")  # Unlike a POST, no other site's page may send this.
    def add_photo() -> Any:
        with tempfile.NamedTemporaryFile() as file:
            shutil.copyfileobj(flask.request.stream, file)
            file.flush()
            try:
                return str(viewer.add_photo(flask.request.args.get("name", "photo"), Path(file.name)))
            except DcamError as error:
                flask.abort(400, _text(error))

    @app.errorhandler(HTTPException)
    def as_text(error: HTTPException) -> flask.Response:
        return flask.Response(error.description, error.code, mimetype="text/plain")

    return app


def listening(viewer: Viewer, port: int | None) -> Any:
    """A server that listens already, and answers once it is run."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    options: dict = {"host": "127.0.0.1", "threads": 1, "max_request_body_size": MAX_UPLOAD_MB * 10**6}
    for number in [port] if port else _USUAL_PORTS:
        with contextlib.suppress(OSError):
            return waitress.create_server(create_app(viewer), port=number, **options)
    raise DcamError(f"--port={port or _USUAL_PORTS[0]}: it is in use, or not allowed; choose another")


def _listed(paths: Sequence[Path]) -> list[tuple[str, Callable[[], np.ndarray]]]:
    return [
        (
            _text("/".join(NAMES.get(part, part) for part in name.parts)),
            functools.partial(_read, file, str(name)),
        )
        for file, name in named_photos(paths).items()
    ]


def _examples() -> list[tuple[str, Callable[[], np.ndarray]]]:
    drawn = [
        (f"Scene: {name}", functools.partial(examples.scene, number))
        for number, name in enumerate(scenes.CLASSES)
    ]
    return [("Grace Hopper (US Navy)", examples.portrait), *drawn]


def _read(file: Path, name: str) -> np.ndarray:
    try:
        return read_samples(file)
    except DcamError as error:
        raise DcamError(str(error).replace(str(file), name)) from None


@functools.lru_cache(4)  # The clean photo's panel stays the same as the slider moves.
def _address(panel: Panel) -> str:
    return picture_url(Image.fromarray(panel.picture))


def _words(name: str) -> str:
    return name.replace("_", " ")


def _text(name: object) -> str:
    """A file's name may hold bytes that are not UTF-8, which cannot be sent."""
    return str(name).encode(errors="replace").decode()
