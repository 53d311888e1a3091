"""The audit's page: findings, figures, a confusion matrix and galleries."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd

from dcam.cams.overlay import USUAL_STYLE
from dcam.data.images import decode
from dcam.evaluation import CENTRE, REGULAR
from dcam.evaluation.audit import NOTHING, Audit
from dcam.evaluation.objects import Region
from dcam.io.parallel import map_ahead
from dcam.report.audit_findings import findings, name_of, verdict
from dcam.report.finding import interval
from dcam.report.html import write_page
from dcam.report.style import METRIC_NAMES

# These bound the page at about 10 MB, however many photos there are.
_SIDE, _MOST_OF_A_CLASS, _MOST_CARDS, _MOST_IN_MATRIX = 200, 6, 80, 24
_OUTLINE = (60, 255, 120)


class _Card(NamedTuple):
    case: Any
    file: str
    pictures: list[tuple[str, str]]


def opening_lines(audit: Audit) -> list[str]:
    """The findings, or one line that says that there are none. The first is the headline."""
    if found := findings(audit):
        return found
    right = audit.cases[audit.variant]["is_right"].mean()
    what = "labels" if audit.task.name == "multi_label" else "photos"
    fine = "No class is often confused" + (", or has maps that miss its objects." if audit.objects else ".")
    return [f"The model is right for {right:.0%} of the {what}. {fine}"]


def figure_rows(audit: Audit) -> list[list[str]]:
    columns = {"This model": lambda metric: audit.figure(audit.variant, metric)}
    if len(audit.answers) > 1:
        columns["The original"] = lambda metric: audit.figure(REGULAR, metric)
        columns["Difference"] = lambda metric: audit.gain(REGULAR, metric)
    if audit.objects:
        columns["Without looking"] = lambda metric: audit.figure(CENTRE, metric)
    rows = [["", *columns]]
    for metric in audit.metrics:
        cells = ((column(metric), "+" if name == "Difference" else "") for name, column in columns.items())
        rows.append([METRIC_NAMES[metric], *(interval(each, sign) if each else "–" for each, sign in cells)])
    return rows


def write_audit(audit: Audit, out: Path, title: str, used: str, notes: Sequence[str]) -> None:
    cases = audit.cases[audit.variant]
    headline, *others = opening_lines(audit)
    write_page(
        out / "report.html",
        "audit",
        title=title,
        used=used,
        notes=notes,
        headline=headline,
        findings=others,
        verdict=verdict(audit),
        trust=audit.trust,
        figure_rows=figure_rows(audit),
        class_rows=_class_rows(audit),
        matrix=_matrix(cases),
        galleries=list(_galleries(audit, cases)),
        labels=sorted(cases["label"].unique(), key=lambda label: name_of(label, audit.classes)),
        name=lambda number: name_of(number, audit.classes),
        has_objects=bool(audit.objects),
    )


def _class_rows(audit: Audit) -> list[list[str]]:
    columns = {"is_right": "Right"}
    if audit.objects:
        columns |= {
            "pointing": "Peak on it",
            "centre": "Centre on it",
            "box_share": "Share on it",
            "area": "Its area",
        }
    ours, *original = (cases.groupby("label") for cases in audit.cases.values())
    table, counts = ours[list(columns)].mean().rename(columns=columns), ours.size()
    for before in original:
        table.insert(1, "Right before", before["is_right"].mean())
    cells = table.sort_values("Right").map(lambda value: "–" if np.isnan(value) else f"{value:.0%}")
    rows = ([name_of(label, audit.classes), f"{counts[label]:,}", *row] for label, row in cells.iterrows())
    return [["Class", "Photos", *table.columns], *rows]


def _matrix(cases: pd.DataFrame) -> pd.DataFrame:
    """Counts by true label and answer. Of many classes, it has those with the most mistakes."""
    mistakes = (~cases["is_right"]).groupby(cases["label"]).sum()
    labels = sorted(mistakes.nlargest(_MOST_IN_MATRIX).index)
    rows = cases[cases["label"].isin(labels)]
    others = rows["answer"][~rows["answer"].isin(labels)].value_counts().index[: _MOST_IN_MATRIX // 2]
    counts = pd.crosstab(rows["label"], rows["answer"])
    return counts.reindex(columns=[*labels, *others], fill_value=0).assign(all=counts.sum(axis=1))


def _galleries(audit: Audit, cases: pd.DataFrame) -> Iterator[tuple[str, int, list[_Card]]]:
    """Each one's name, how many cases it has, and the cards of those that are shown."""
    cases = cases.sort_values("sureness", ascending=False, kind="stable")
    right = cases[cases["is_right"] & ~cases["is_empty"]]
    kinds = {"mistakes": cases[~cases["is_right"]]}
    if audit.objects:
        kinds["elsewhere"] = right[(right["pointing"] == 0) & (right["box_share"] <= right["area"])]
    kinds["empty"] = cases[cases["is_empty"]]
    measure = right["box_share"].fillna(-1) if audit.objects else right["sureness"]
    usual = measure.where(measure >= 0).groupby(right["label"]).transform("median").fillna(-1)
    kinds["typical"] = right.loc[(measure - usual).abs().sort_values(kind="stable").index]
    for kind, rows in kinds.items():
        # Every class gets its first card before any gets its second.
        turns = rows.groupby("label").cumcount()
        most = 3 if kind == "typical" else max(_MOST_OF_A_CLASS, 24 // cases["label"].nunique())
        chosen = turns[turns < most].sort_values(kind="stable").index[:_MOST_CARDS]
        shown = rows[rows.index.isin(chosen)]
        shown = shown.sort_values("label", kind="stable") if kind == "typical" else shown
        yield kind, len(rows), list(map_ahead(lambda case: _card(audit, case), shown.itertuples(), 4))


def _card(audit: Audit, case: Any) -> _Card:
    photos, answers = audit.photos, audit.answers[audit.variant]
    example = photos[case.photo]
    photo = decode(example.image)
    box = photos.feeding.box_in_photo(audit.cam_box, photo.shape[:2], photos.size)
    width, height = (max(1, round(side * _SIDE / max(photo.shape[:2]))) for side in photo.shape[1::-1])
    small = cv2.resize(photo, (width, height), interpolation=cv2.INTER_AREA)
    outlines: Any = ()
    if region := Region.of(example, case.slot):
        inside = region.coverage(np.linspace(0, 1, height + 1), np.linspace(0, 1, width + 1)) > 0.5
        outlines = cv2.findContours(inside.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]

    def drawn(cam: np.ndarray) -> str:
        picture = cv2.drawContours(USUAL_STYLE.draw(small, cam, box), outlines, -1, _OUTLINE)
        jpeg = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
        return "data:image/jpeg;base64," + base64.b64encode(jpeg.data).decode()

    place, label = (case.photo, case.slot), name_of(case.label, audit.classes)
    maps = [(answers.cams[place], f"True: {label}")]
    if not case.is_right and case.answer != NOTHING and answers.predicted_cams is not None:
        maps.append((answers.predicted_cams[case.photo, 0], f"Answer: {name_of(case.answer, audit.classes)}"))
    if len(audit.answers) > 1:
        maps.append((audit.answers[REGULAR].cams[place], f"The original’s map of {label}"))
    return _Card(case, example.name, [(drawn(cam), caption) for cam, caption in maps])
