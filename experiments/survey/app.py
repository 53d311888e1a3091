"""The web application. The server alone knows which page a participant is on, and what its pictures are."""

import re
import secrets
import sqlite3
import time
from collections.abc import Mapping
from typing import Any

import flask
from werkzeug.exceptions import HTTPException

from dcam.storage import digest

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


def create_app(store: Store, pictures: Mapping[str, bytes], code: str | None) -> flask.Flask:
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 2**16
    app.jinja_env.globals["max_text"] = MAX_TEXT

    def identify() -> tuple[str, sqlite3.Row | None]:
        name = next(filter(None, map(flask.request.args.get, ID_PARAMETERS)), "").strip()
        if not re.fullmatch(r"\w[\w.@-]{0,99}", name):
            flask.abort(400, "This link lacks your participant ID. Please use the link that you were given.")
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
            return flask.render_template(
                "end.html", code=None if person["place"] is None else code or person["code"]
            )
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
        # A form from any other page, as after a double click or the back button, is passed over.
        elif (page := current(person)[0]) and person["shown"] and form.get("page") == str(person["page"]):
            given, errors = {}, {}
            for question in page.questions:
                try:
                    given[question.name] = question.read(form.to_dict(flat=False))
                except UnansweredError as error:
                    errors[question.name] = str(error)
            if errors:
                return render(person, errors), 400
            store.answer(name, person["page"], page, given, time.time() - person["shown"])
        return flask.redirect(flask.url_for("show", id=name), 303)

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
