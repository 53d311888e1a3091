"""Makes up participants, to try the analysis before you recruit. Their answers are marked as simulated.

    dcam survey simulate --stimuli=DIR --study=truthfulness --participants=32 --effect=1.5 --out=DIR

On blurred photos they rate the Biased-CAM --effect points lower than the others, and trust it less.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcam.commands.script import Script
from dcam.errors import check_choice
from dcam.io.storage import new_folder

from . import flow
from .serve import design_flags
from .stimulus_set import GRID, Stimuli
from .store import Store


def made_up(page: flow.Page, effect: float, lean: float, rng: np.random.Generator) -> dict[str, Any]:
    """`lean` is the participant's own generosity."""
    answer: dict[str, Any] = {}
    for question in page.questions:
        cam = page.facts.get("cams", [None] * 3)[(question.picture or 1) - 1]
        shift = lean - effect * (cam == "biased" and page.facts["blur"] > 0) + rng.normal()
        options = list(question.options)
        if page.kind == "screening":
            answer[question.name] = page.facts["right"]
        elif question.kind == "cells":
            answer[question.name] = sorted(rng.permutation(GRID**2)[:5].tolist())
        elif question.kind == "points":
            own = int(np.clip(65 + 12 * shift, 0, 100))
            answer[question.name] = dict.fromkeys(options, 0) | {
                page.facts["label"]: own,
                flow.OTHER: 100 - own,
            }
        elif question.kind == "text":
            answer[question.name] = "simulated"
        else:
            answer[question.name] = options[int(np.clip(0.6 * len(options) + shift, 0, len(options) - 1))]
    return answer


def _simulate(
    stimuli: Path,
    study: str,
    out: Path,
    participants: int,
    effect: float,
    seed: int = 0,
    choose: Sequence[str] = (),
) -> None:
    check_choice("study", study, flow.STUDIES)
    setup = Stimuli.read(stimuli).setup(study, choose, seed, 0) | {"simulated": True}
    with new_folder(out) as draft:
        store, rng = Store.for_setup(draft, setup), np.random.default_rng(seed)
        for place in range(participants):
            store.enrol(name := f"simulated-{place + 1:04}", "")
            lean = rng.normal(0, 0.7)
            for number, page in enumerate(flow.pages(setup, place)):
                store.answer(name, number, page, made_up(page, effect, lean, rng), rng.lognormal(3, 0.5))
    print(f"Wrote {participants} simulated participants to {out}")


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    design_flags(script)
    script.flag("participants", int, "How many.", 32, lower_bound=1, upper_bound=5000)
    script.flag(
        "effect", float, "The planted effect, in rating points.", 0.0, lower_bound=-10, upper_bound=10
    )
    script.run(_simulate, tensorflow=False)


if __name__ == "__main__":
    main()
