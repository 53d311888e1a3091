"""The answers, in SQLite. Each is on disk before its participant is told so."""

import contextlib
import json
import sqlite3
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dcam.errors import DcamError, some
from dcam.io.digest import digest
from dcam.io.storage import staged

from . import flow

# In version 2 the setup names its wording, and a participant's code is empty until it is shown.
# Version 3 adds the completion codes to the setup.
FILE, VERSION = "answers.sqlite", 3
_SCHEMA = f"""
PRAGMA user_version = {VERSION};
CREATE TABLE setup (content TEXT NOT NULL);
CREATE TABLE participants (
    id TEXT PRIMARY KEY, secret TEXT NOT NULL, code TEXT NOT NULL, consented REAL NOT NULL,
    place INTEGER UNIQUE, page INTEGER NOT NULL DEFAULT 0, shown REAL
);
CREATE TABLE answers (
    participant TEXT NOT NULL REFERENCES participants, page INTEGER NOT NULL, kind TEXT NOT NULL,
    facts TEXT NOT NULL, answer TEXT NOT NULL, seconds REAL NOT NULL, PRIMARY KEY (participant, page)
);
"""
# Version 1 gave everyone a code at the start, which only those who finished saw.
_CODE_IF_FINISHED = (
    "CASE WHEN id IN (SELECT participant FROM answers WHERE kind = 'demographics') THEN code ELSE '' END"
)


class Store:
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        if not self.path.is_file():
            raise DcamError(f"{folder}: has no {FILE}; give the --out of `dcam survey serve`")
        try:
            with self._transaction(writes=False) as db:
                if (version := db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                    raise DcamError(
                        f"{self.path}: written by a newer dcam (format version {version}); upgrade dcam"
                    )
                self._shown_code = _CODE_IF_FINISHED if version < 2 else "code"
                self.setup: dict[str, Any] = json.loads(db.execute("SELECT content FROM setup").fetchone()[0])
        except sqlite3.Error as error:
            raise DcamError(f"{self.path}: not a survey's answers ({error})") from error

    @classmethod
    def for_setup(cls, folder: Path, setup: Mapping[str, Any]) -> "Store":
        """Starts a store, or opens one whose participants saw just the same."""
        if not (folder / FILE).exists():
            with staged(folder / FILE) as draft, contextlib.closing(sqlite3.connect(draft)) as db, db:
                db.executescript(_SCHEMA)
                db.execute("INSERT INTO setup VALUES (?)", [json.dumps(setup)])
        store = cls(folder)
        if changed := [name for name, value in store.setup.items() if setup.get(name, value) != value]:
            raise DcamError(
                f"{folder}: holds a survey that differs in {some(changed)}. To carry on with its "
                "participants, give only its --stimuli and this --out; only a new survey needs another folder"
            )
        return store

    def codes(self, given: Mapping[str, str]) -> dict[str, str]:
        """The completion codes by their flags' names. Those that are given are kept for the next start."""
        codes = self.setup.get("codes", {}) | dict(given)
        with self._transaction() as db:
            db.execute(f"UPDATE participants SET code = {self._shown_code}")
            db.execute("UPDATE setup SET content = ?", [json.dumps(self.setup | {"codes": codes})])
            db.execute(f"PRAGMA user_version = {VERSION}")
        return codes

    @contextlib.contextmanager
    def _transaction(self, writes: bool = True) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(self.path, timeout=30, isolation_level=None)) as db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            yield db
            db.execute("COMMIT")

    def enrol(self, name: str, secret: str) -> None:
        """Ties an ID to the browser that consents first. A second time changes nothing."""
        with self._transaction() as db:
            values = [name, digest(secret), "", time.time()]
            db.execute(
                "INSERT OR IGNORE INTO participants (id, secret, code, consented) VALUES (?, ?, ?, ?)", values
            )

    def participant(self, name: str) -> sqlite3.Row | None:
        with self._transaction(writes=False) as db:
            return db.execute("SELECT * FROM participants WHERE id = ?", [name]).fetchone()

    def give_code(self, name: str, code: str) -> None:
        with self._transaction() as db:
            db.execute("UPDATE participants SET code = ? WHERE id = ?", [code, name])

    def stored_answer(self, name: str, number: int) -> Any:
        with self._transaction(writes=False) as db:
            row = db.execute(
                "SELECT answer FROM answers WHERE participant = ? AND page = ?", [name, number]
            ).fetchone()
        return json.loads(row[0]) if row else None

    def show(self, name: str, page: int) -> None:
        """Starts a page's clock, which a reload does not set back."""
        with self._transaction() as db:
            values = [time.time(), name, page]
            db.execute(
                "UPDATE participants SET shown = ? WHERE id = ? AND page = ? AND shown IS NULL", values
            )

    def answer(
        self, name: str, number: int, page: flow.Page, answer: Mapping[str, Any], seconds: float
    ) -> None:
        """Stores the answer and turns the page, unless that page has been answered."""
        with self._transaction() as db:
            turn = "UPDATE participants SET page = page + 1, shown = NULL WHERE id = ? AND page = ?"
            if not db.execute(turn, [name, number]).rowcount:
                return
            values = [name, number, page.kind, json.dumps(page.facts), json.dumps(answer), round(seconds, 3)]
            db.execute("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?)", values)
            if number + 1 == len(flow.opening(self.setup)):
                rows = db.execute(
                    "SELECT answer, facts FROM answers WHERE participant = ? AND kind = 'screening'", [name]
                )
                misses = sum(
                    not flow.is_right(json.loads(a)["answer"], json.loads(f)["right"]) for a, f in rows
                )
                if misses <= self.setup["allowed_misses"]:
                    db.execute(
                        "UPDATE participants SET place = (SELECT count(place) FROM participants) "
                        "WHERE id = ?",
                        [name],
                    )

    def everything(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """The participants and the answers, as of one moment."""
        with self._transaction(writes=False) as db:
            people = db.execute(
                f"SELECT id, {self._shown_code} AS code, place FROM participants ORDER BY consented, id"
            ).fetchall()
            rows = db.execute("SELECT * FROM answers ORDER BY participant, page").fetchall()
        answers = [dict(row) | {name: json.loads(row[name]) for name in ("facts", "answer")} for row in rows]
        return [dict(row) for row in people], answers
