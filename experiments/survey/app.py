"""The web application. The server alone knows which page a participant is on, and what its pictures are."""

import re
import secrets
import sqlite3
import time
import urllib.parse
from collections.abc import Mapping
from typing import Any

import flask
from werkzeug.datastructures import MultiDict
from werkzeug.exceptions import HTTPException

from dcam.io.digest import digest

from . import flow
from .questions import MAX_TEXT, UnansweredError
from .store import Store

# Ours, Prolific's, Mechanical Turk's and CloudResearch's.
ID_PARAMETERS = ("id", "PROLIFIC_PID", "workerId", "participantId")
_COOKIE = "survey"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; form-action 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def _address(endpoint: str, name: str, **parts: int) -> str:
    return f"{flask.url_for(endpoint, **parts)}?id={urllib.parse.quote(name, safe='@')}"  # type: ignore[arg-type]


def _read(page: flow.Page) -> tuple[dict[str, Any], dict[str, str]]:
    """The request's answers to a page's questions, and the messages for those that will not do."""
    form, given, errors = flask.request.form.to_dict(flat=False), {}, {}
    for question in page.questions:
        try:
            given[question.name] = question.read(form)
        except UnansweredError as error:
            errors[question.name] = str(error)
    return given, errors


def create_app(
    store: Store, pictures: Mapping[str, bytes], code: str | None, screened_out_code: str | None = None
) -> flask.Flask:
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 2**16
    app.jinja_env.globals.update(max_text=MAX_TEXT, address=_address)

    def identify() -> tuple[str, sqlite3.Row | None]:
        # Platforms paste an ID into the link as it is, so a + in it is no space.
        link = flask.request.query_string.decode(errors="replace").replace("+", "%2B")
        query = MultiDict(urllib.parse.parse_qsl(link))
        if not (name := next(filter(None, map(query.get, ID_PARAMETERS)), "").strip()):
            flask.abort(400, "This link lacks your participant ID. Please use the link that you were given.")
        if not re.fullmatch(r"[\w+][\w.@+ -]{0,99}", name):
            flask.abort(
                400,
                "This link’s participant ID is not valid. It may have letters, digits, spaces and .@+-_",
            )
        person = store.participant(name)
        if person and not secrets.compare_digest(
            person["secret"], digest(flask.request.cookies.get(_COOKIE))
        ):
            flask.abort(403, "This ID was started in another browser. Please carry on in that one.")
        return name, person

    def current(person: sqlite3.Row) -> tuple[flow.Page | None, int]:
        pages = flow.pages(store.setup, person["place"])
        return pages[person["page"]] if person["page"] < len(pages) else None, len(flow.pages(store.setup, 0))

    def render(person: sqlite3.Row, errors: Mapping[str, str]) -> str:
        page, count = current(person)
        if not page:
            has_passed = person["place"] is not None
            new = code or secrets.token_hex(4).upper() if has_passed else screened_out_code
            # A code that was shown may have been handed in, so it never changes.
            if (shown := person["code"] or new) and shown != person["code"]:
                store.give_code(person["id"], shown)
            return flask.render_template("end.html", code=shown, has_passed=has_passed)
        values = {"name": person["id"], "number": person["page"], "count": count, "errors": errors}
        return flask.render_template("page.html", page=page, form=flask.request.form, **values)

    @app.get("/")
    def show() -> Any:
        name, person = identify()
        if person:
            if person["shown"] is None:
                store.show(name, person["page"])
            return render(person, {})
        # Nothing is stored before consent, so a link preview cannot use up an ID.
        paragraphs = re.split(r"\n\s*\n", store.setup["consent"])
        response = flask.make_response(
            flask.render_template("consent.html", name=name, paragraphs=paragraphs)
        )
        if _COOKIE not in flask.request.cookies:
            response.set_cookie(_COOKIE, secrets.token_urlsafe(32), 30 * 86400, httponly=True, samesite="Lax")
        return response

    @app.post("/")
    def answer() -> Any:
        (name, person), form = identify(), flask.request.form
        if not person:
            if form.get("consent") != "yes":
                return flask.render_template(
                    "message.html", text="Nothing has been stored. You may close this page."
                )
            if not (secret := flask.request.cookies.get(_COOKIE)):
                flask.abort(
                    400, "The survey needs one cookie, to keep your place. Please allow it and try again."
                )
            store.enrol(name, secret)
        elif (page := current(person)[0]) and person["shown"] and form.get("page") == str(person["page"]):
            given, errors = _read(page)
            if errors:
                return render(person, errors), 400
            store.answer(name, person["page"], page, given, time.time() - person["shown"])
        elif not repeats_an_answer(person):
            return flask.redirect(_address("show", name) + "&stale=1", 303)
        return flask.redirect(_address("show", name), 303)

    def repeats_an_answer(person: sqlite3.Row) -> bool:
        """A double click sends the same again, and loses nothing. Another tab may send something else."""
        number, pages = flask.request.form.get("page", -1, int), flow.pages(store.setup, person["place"])
        return not 0 <= number < len(pages) or _read(pages[number])[0] == store.stored_answer(
            person["id"], number
        )

    @app.get("/picture/<int:number>/<int:slot>")
    def picture(number: int, slot: int) -> flask.Response:
        _, person = identify()
        page = current(person)[0] if person and person["page"] == number else None
        if not page or slot >= len(page.pictures):
            flask.abort(404, "This picture is not on your present page.")
        return flask.Response(pictures[page.pictures[slot][0]], mimetype="image/jpeg")

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> tuple[str, int]:
        return flask.render_template("message.html", text=error.description), error.code or 500

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    return app
