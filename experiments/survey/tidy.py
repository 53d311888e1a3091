"""From stored pages to the paper's measures and exclusions."""

import collections
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from dcam.metrics import pcc

from . import flow
from .stimulus_set import GRID, picture_name
from .store import Store

MEASURES = {
    "truthfulness": ("selection_similarity", "truthfulness"),
    "helpfulness": ("confidence", "correct", "truthfulness", "helpfulness"),
}
INCLUDED = "included"
_MOST_MISLABELLED = 0.6
_PERSONAL = ("technology", "photographs", "age", "gender", "education", "comments")


def tables(store: Store) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each participant, and one for each map of a trial, each time that it was shown."""
    (people, answers), setup = store.everything(), store.setup
    pages = collections.defaultdict(list)
    for page in answers:
        pages[page["participant"]].append(page)
    participants, ratings = [], []
    for person in people:
        own = pages[person["id"]]
        rows, kinds = list(_ratings(setup, own)), [page["kind"] for page in own]
        sharp = [row["correct"] for row in rows if row["blur"] == 0 and "correct" in row]
        status = INCLUDED
        if "demographics" not in kinds:
            has_failed = kinds.count("screening") == len(setup["practice"]) - 1 and person["place"] is None
            status = "failed the screening" if has_failed else "unfinished"
        elif sharp and sharp.count(0) / len(sharp) > _MOST_MISLABELLED:
            status = "mislabelled sharp photos"
        common = {"participant": person["id"], "simulated": setup["simulated"], "status": status}
        personal = {
            name: value for page in own for name, value in page["answer"].items() if name in _PERSONAL
        }
        participants.append(
            common | {"code": person["code"], "seconds": sum(p["seconds"] for p in own)} | personal
        )
        ratings += [common | row for row in rows]
    first = ["participant", "simulated", "status"]
    conditions = ["trial", "photo", "label", "blur", "cam", "seconds"]
    own_columns = ["position", "cells"] if setup["study"] == "truthfulness" else ["moment"]
    points = [
        f"points_{label}" for label in (*flow.label_choices(setup), flow.OTHER) if "moment" in own_columns
    ]
    table = pd.DataFrame(
        ratings, columns=[*first, *conditions, *own_columns, *MEASURES[setup["study"]], "reason", *points]
    )
    # Whole numbers stay whole beside empty cells.
    whole = table.astype(dict.fromkeys(["truthfulness", *points], "Int64"))
    return pd.DataFrame(participants, columns=[*first, "code", "seconds", *_PERSONAL]), whole


def screening(store: Store, people: pd.DataFrame) -> pd.DataFrame:
    """A row for each answer to a screening question."""
    rows = []
    for page in (page for page in store.everything()[1] if page["kind"] == "screening"):
        given, right = page["answer"]["answer"], page["facts"]["right"]
        texts = (" ".join(map(str, each)) if isinstance(each, list) else each for each in (given, right))
        photo = store.setup["practice"][page["page"]]
        rows.append(
            [page["participant"], page["page"], photo, *texts, flow.is_right(given, right), page["seconds"]]
        )
    columns = ["participant", "question", "photo", "answer", "expected", "is_right", "seconds"]
    return people[["participant", "simulated", "status"]].merge(pd.DataFrame(rows, columns=columns))


def _ratings(setup: Mapping[str, Any], pages: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    trials = collections.defaultdict(list)
    for page in pages:
        if "trial" in page["facts"]:
            trials[page["facts"]["trial"]].append(page)
    for own in trials.values():
        facts, answers = own[0]["facts"], {page["kind"]: page["answer"] for page in own}
        common = {**facts, "seconds": sum(page["seconds"] for page in own)}
        for position, cam in enumerate(facts["cams"] if "selection" in answers else ()):
            cells = answers["selection"]["cells"]
            heat = setup["cells"][picture_name(facts["photo"], facts["blur"], cam)]
            yield common | {
                "cam": cam,
                "position": position + 1,
                "cells": " ".join(map(str, cells)),
                "selection_similarity": float(
                    pcc(np.isin(np.arange(GRID**2), cells)[None], np.array([heat]))
                ),
                "truthfulness": answers.get("rating", {}).get(f"stars{position}"),
                "reason": answers.get("rating", {}).get("reason"),
            }
        for moment in (moment for moment in ("before", "after") if moment in answers):
            row = common | answers[moment] | {"cam": facts["cams"][0], "moment": moment}
            if points := row.get("points"):
                row |= {f"points_{label}": given for label, given in points.items()}
                mine = points[facts["label"]]
                row |= {
                    "confidence": mine / 100,
                    "correct": int(sum(each >= mine for each in points.values()) == 1),
                }
            yield row
