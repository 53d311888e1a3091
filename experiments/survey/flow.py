"""The pages that a participant sees, in order, and their conditions."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .questions import Question
from .stimulus_set import CAMS, LEVELS, picture_name

STUDIES = ("truthfulness", "helpfulness")
OTHER = "Something else"
_HELPFULNESS_TRIALS = 7
_HOT_CELLS = 9
_AGREEMENT = ("Strongly disagree", "Strongly agree")
_UNSAID = "Prefer not to say"
Setup = Mapping[str, Any]
# A survey keeps the wording that it began with. `paper` has the paper's own words for the two ratings.
_WORDINGS = {
    "paper": {
        "quality": "representative",
        "stars": "How representative is {} of the label?",
        "helps": "The heatmap is helpful for you to label the image.",
    },
    "first": {
        "quality": "truthful",
        "stars": "How truthful is {} to the label?",
        "helps": "The heatmap helps me to check the label.",
    },
}


@dataclasses.dataclass(frozen=True)
class Page:
    kind: str
    title: str
    text: str = ""
    pictures: Sequence[tuple[str, str]] = ()
    """Each one's name in the stimuli, which never leaves the server, and its caption."""
    questions: Sequence[Question] = ()
    facts: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """Its conditions, which are stored with the answer."""


def _wording(setup: Setup) -> Mapping[str, str]:
    return _WORDINGS[setup.get("wording", "first")]


def label_choices(setup: Setup) -> list[str]:
    return sorted({setup["labels"][str(photo)] for photo in setup["chosen"]}, key=str.casefold)


def trials(setup: Setup, place: int) -> list[tuple[int, int, Sequence[str]]]:
    """The photo, blur and CAM types of each trial of the `place`-th participant to pass the screening.

    Photos and conditions are dealt out in turn, from one participant on to the next. So at any time the
    conditions' counts differ by at most one, and each photo meets every condition before it meets one again.
    """
    rng, is_rating = np.random.default_rng(setup["seed"]), setup["study"] == "truthfulness"
    photos = rng.permutation(setup["chosen"]).tolist()
    conditions = list(itertools.product(LEVELS, [CAMS] if is_rating else [(cam,) for cam in CAMS]))
    conditions = [conditions[i] for i in rng.permutation(len(conditions))]
    count = len(photos) if is_rating else min(_HELPFULNESS_TRIALS, len(photos))
    own, cycle = np.random.default_rng([setup["seed"], place + 1]), math.lcm(len(photos), len(conditions))
    dealt = []
    for k in (place * count + own.permutation(count)).tolist():
        level, cams = conditions[(k + k // cycle) % len(conditions)]
        dealt.append((photos[k % len(photos)], level, own.permutation(cams).tolist()))
    return dealt


def opening(setup: Setup) -> list[Page]:
    """The tutorial and the screening."""
    shown, *asked = setup["practice"]
    label = setup["labels"]
    pictures = [(picture_name(shown, 0), "A photo"), (picture_name(shown, 0, CAMS[0]), "Its heatmap")]
    fatal = ("any", "two", "three", "all four", "")[setup["allowed_misses"]]
    warning = f" If you get {fatal} of them wrong, the survey ends after them." if fatal else ""
    pages = [
        Page(
            "tutorial",
            "How to read a heatmap",
            f"A computer program labelled this photo “{label[str(shown)]}”. Its heatmap shows which parts "
            "it relied on: bright yellow parts mattered most, and dark parts hardly at all. A heatmap is "
            f"{_wording(setup)['quality']} if it marks the parts that really show what the label says. Some "
            "photos will be blurred, as a camera might blur them for privacy. Four short questions come "
            f"first, to check that this is clear.{warning}",
            [*pictures, (picture_name(shown, LEVELS[1]), "The photo, blurred")],
        )
    ]
    for number, photo in enumerate(asked):
        title, own = f"Check {number + 1} of {len(asked)}", label[str(photo)]
        if number < 2:
            picture, facts = picture_name(photo, LEVELS[number]), {"right": own}
            question = Question("choice", "answer", "What does this photo show?", label_choices(setup))
        else:
            heatmap = picture_name(photo, 0, CAMS[0])
            picture = heatmap if number == 3 else picture_name(photo, 0)
            hottest = np.argsort(setup["cells"][heatmap], kind="stable")[-_HOT_CELLS:]
            facts = {"right": sorted(hottest.tolist())}
            text = "that this heatmap marks as most important" if number == 3 else f"that best show the {own}"
            question = Question("cells", "answer", f"Select the squares {text}.", picture=0)
        pages.append(Page("screening", title, "", [(picture, "")], [question], facts))
    return pages


def is_right(answer: Any, right: Any) -> bool:
    """Squares are right if at least half are among the hottest of the Unbiased-CAM."""
    return 2 * len(set(answer) & set(right)) >= len(answer) if isinstance(answer, list) else answer == right


def pages(setup: Setup, place: int | None) -> list[Page]:
    """`place` is None for someone who has not passed the screening."""
    if place is None:
        return opening(setup)
    background = [
        Question("scale", "technology", "I am comfortable with new technology.", range(1, 8), _AGREEMENT),
        Question(
            "scale", "photographs", "I find it easy to tell what a photograph shows.", range(1, 8), _AGREEMENT
        ),
    ]
    ages = ("18–24", "25–34", "35–44", "45–54", "55–64", "65 or older", _UNSAID)
    schooling = ("School", "Vocational training", "Bachelor's degree", "Higher degree", _UNSAID)
    demographics = [
        Question("choice", "age", "Your age", ages),
        Question("choice", "gender", "Your gender", ("Woman", "Man", "Another", _UNSAID)),
        Question("choice", "education", "Your highest education", schooling),
        Question(
            "text", "comments", "Is there anything that you would like to tell us? (Optional)", optional=True
        ),
    ]
    return [
        *opening(setup),
        Page("background", "About you", questions=background),
        *_trial_pages(setup, place),
        Page("demographics", "Last questions", questions=demographics),
    ]


def _trial_pages(setup: Setup, place: int) -> Iterator[Page]:
    dealt, why = trials(setup, place), Question("text", "reason", "Why did you give these ratings?")
    for number, (photo, level, cams) in enumerate(dealt, 1):
        label, title = setup["labels"][str(photo)], f"Photo {number} of {len(dealt)}"
        facts = {"trial": number, "photo": photo, "label": label, "blur": level, "cams": cams}
        sharp, blurred = picture_name(photo, 0), (picture_name(photo, level), "What the program saw")
        said = f"The program labelled this photo “{label}”."
        if setup["study"] == "truthfulness":
            cells = Question("cells", "cells", f"Select the squares that best show the {label}.", picture=0)
            yield Page("selection", title, f"This photo shows: {label}.", [(sharp, "")], [cells], facts)
            maps = [
                (picture_name(photo, level, cam), f"Heatmap {letter}")
                for letter, cam in zip("ABC", cams, strict=True)
            ]
            stars = [
                _stars(setup, f"stars{i}", caption.replace("H", "h"), i + 1)
                for i, (_, caption) in enumerate(maps)
            ]
            text = f"{said} Here are three heatmaps for it."
            yield Page("rating", title, text, [blurred, *maps], [*stars, why], facts)
            continue
        shown = [blurred, (picture_name(photo, level, cams[0]), "Its heatmap")]
        text = "What do you think the photo shows? Share 100 points, with more for what is more likely."
        points = Question("points", "points", text, [*label_choices(setup), OTHER])
        helps = Question("scale", "helpfulness", _wording(setup)["helps"], range(-3, 4), _AGREEMENT)
        ratings = [_stars(setup, "truthfulness", "the heatmap"), helps, why]
        yield Page("before", title, f"{said} It may be right or wrong.", shown, [points, *ratings], facts)
        text = f"{said} Now that you can see the sharp photo, please rate the heatmap again."
        yield Page("after", title, text, [*shown, (sharp, "The sharp photo")], ratings, facts)


def _stars(setup: Setup, name: str, what: str, picture: int | None = None) -> Question:
    ends = ("Not at all", "Completely")
    return Question("stars", name, _wording(setup)["stars"].format(what), range(1, 11), ends, picture)
