"""A run's result in plain words: what was done, where it helps, where it costs, and whether to ship."""

import dataclasses
from collections.abc import Iterator, Sequence

from dcam.biases import Bias
from dcam.evaluation import MEAN_CAM, REGULAR, RESTORED
from dcam.evaluation.results import Results
from dcam.metrics.intervals import Estimate
from dcam.report.finding import lead

# A difference counts if its paired interval leaves out zero, and it is at least this large.
_NOTICEABLE = 0.01
_STEADY_PCC = 0.9
_MOST_CHANGED = 0.05  # The share of clean photos whose answer may change without a warning.
_FAULTS = {
    "camera": "camera faults",
    "colour_temperature": "a colour cast",
    "day_to_night": "nightfall",
    "jpeg": "JPEG compression",
    "pairs": "real degradation",
}
_SCORES = {
    "pcc": "Heatmaps match",
    "accuracy": "Accuracy is",
    "bleu4": "Captions (BLEU-4) score",
    "agreement": "Agreement with the answers for clean photos is",
}


@dataclasses.dataclass(frozen=True)
class Conclusion:
    headline: str
    advice: str
    done: str
    good: tuple[str, list[str]]
    """A heading, and its findings."""
    bad: tuple[str, list[str]]

    def paragraphs(self) -> list[str]:
        lists = (f"{heading}: {' '.join(lines)}" for heading, lines in (self.good, self.bad) if lines)
        return [f"{self.headline} {self.advice}", *lists]


def conclude(by_bias: Sequence[Results]) -> Conclusion:
    variant = lead(by_bias[0].variants)[0]
    return _of_original(by_bias) if variant == REGULAR else _Comparison(by_bias, variant).conclusion()


def fault_name(bias: Bias) -> str:
    return _FAULTS.get(bias.name, bias.name.replace("_", " "))


def _faults(by_bias: Sequence[Results]) -> str:
    return fault_name(by_bias[0].bias) if len(by_bias) == 1 else "these faults"


def _where(bias: Bias, level: float) -> str:
    if not level:
        return "on clean photos"
    return f"at level {level:g} of {fault_name(bias)}" if bias.is_continuous else "on the degraded photos"


def _done(by_bias: Sequence[Results], subject: str) -> str:
    bias, count = by_bias[0].bias, len(by_bias[0].photos)
    faults = f"{len(by_bias)} kinds of fault" if len(by_bias) > 1 else fault_name(bias)
    levels = f" up to level {bias.strongest:g}" if bias.is_continuous and len(by_bias) == 1 else ""
    return (
        f"A heatmap shows which parts of a photo led a model to its answer. {subject} was tested on "
        f"{count:,} photos under {faults}{levels}. A heatmap’s match (PCC) is its correlation with the "
        "original model’s for the clean photo: 1 is the same, and 0 unrelated."
    )


def _side(difference: Estimate) -> int:
    return ((difference.low > 0) - (difference.high < 0)) * (abs(difference.value) >= _NOTICEABLE)


def _of_original(by_bias: Sequence[Results]) -> Conclusion:
    steady, moved, is_unclear = [], [], False
    for results in by_bias:
        bias, clean = results.bias, results[REGULAR, 0.0, "pcc"].value
        by_level = {x: results[REGULAR, x, "pcc"] for x in sorted(filter(None, bias.levels), key=abs)}
        # Empty maps keep even the clean photos' PCC below 1, and are not the fault's doing.
        low = [level for level, pcc in by_level.items() if pcc.high < _STEADY_PCC * clean]
        worst = min(by_level, key=lambda level: by_level[level].value)
        line = f"The match is {by_level[worst].value:.2f} {_where(bias, worst)}"
        if not low:
            is_unclear |= by_level[worst].low < _STEADY_PCC * clean
            steady.append(f"{line}, its lowest.")
            continue
        if low[0] != worst:
            line += f", and already {by_level[low[0]].value:.2f} at level {low[0]:g}"
        if results.difference(REGULAR, MEAN_CAM, worst, "pcc").low <= 0:
            floor = results[MEAN_CAM, worst, "pcc"].value
            line += f". A constant map that ignores the photo does as well or better, with {floor:.2f}"
        if (REGULAR, worst, "agreement") in results:
            line += (
                f". The answer changes for {1 - results[REGULAR, worst, 'agreement'].value:.0%} of the photos"
            )
        if (RESTORED, worst, "pcc") in results:
            line += f". After {bias.repair}, the match is {results[RESTORED, worst, 'pcc'].value:.2f}"
        moved.append(f"{line}.")
    faults = _faults(by_bias)
    if moved:
        words = (
            f"This model’s heatmaps have a problem under {faults}.",
            "Do not rely on them there; `dcam train` debiases it.",
        )
    elif is_unclear:
        words = f"It is unclear whether this model’s heatmaps hold under {faults}.", "Test more photos."
    else:
        words = f"This model’s heatmaps hold under {faults}.", "It needs no debiasing for these levels."
    return Conclusion(
        *words, _done(by_bias, "The model"), ("Where they hold", steady), ("Where they move", moved)
    )


class _Comparison:
    """The findings about a trained variant. Each is a side, 1 for good or -1 for bad, and a sentence."""

    def __init__(self, by_bias: Sequence[Results], variant: str) -> None:
        self._by_bias, self._variant, self._first = by_bias, variant, by_bias[0]
        self._is_debiased = variant.startswith("debiased")
        self._has_original = REGULAR in self._first.variants

    def conclusion(self) -> Conclusion:
        maps = [found for results in self._by_bias for found in self._against_original(results, "pcc")]
        score = self._first.task.metrics[-1]
        answers = [found for results in self._by_bias for found in self._against_original(results, score)]
        rivals, clean = list(self._against_rivals()), list(self._on_clean_photos())
        found = [*maps, *answers, *clean, *rivals]
        good, bad = ([text for side, text in found if side == wanted] for wanted in (1, -1))
        what = "Debiasing" if self._is_debiased else "Fine-tuning"
        kept = "it" if self._is_debiased else "the answer"
        subject = f"{what} trains the model to keep {kept} steady. The result"
        faults = _faults(self._by_bias)
        if not self._has_original:
            headline = f"The original model is not here, so the gain under {faults} is not known."
            advice = "Before you ship, compare the two with `dcam evaluate` on clean photos."
        elif not any(side > 0 for side, _ in maps):
            outcome = "makes the heatmaps worse" if maps else "does not clearly improve the heatmaps"
            headline, advice = f"{what} {outcome} under {faults}.", "Do not ship this model."
        else:
            cost = "but at a cost" if bad else "at no clear cost"
            headline = f"{what} improves the heatmaps under {faults}, {cost}."
            advice = self._advice([*maps, *answers, *clean], rivals)
        return Conclusion(
            headline, advice, _done(self._by_bias, subject), ("Where it helps", good), ("Where it costs", bad)
        )

    def _advice(self, against_original: list[tuple[int, str]], rivals: list[tuple[int, str]]) -> str:
        results, level = self._first, self._first.bias.strongest
        if results.difference(self._variant, MEAN_CAM, level, "pcc").low <= 0:
            return "Do not ship it for the strongest level, where a map that ignores the photo does as well."
        if results.is_for_one_level(self._variant):
            return "Each level has a model of its own: ship one only for photos of that level."
        if any(side < 0 for side, _ in against_original):
            return "Ship it only if your photos are like those where it helps, and you can bear the costs."
        if any(side < 0 for side, _ in rivals):
            return "It is safe to ship, but see the costs: something simpler may do as well."
        is_simulated = results.bias.is_continuous
        return "It is worth shipping" + (
            ". The fault was simulated, so try your own camera’s photos first." if is_simulated else "."
        )

    def _pair(self, results: Results, other: str, level: float, metric: str) -> str:
        ours, theirs = (results[name, level, metric].value for name in (self._variant, other))
        return (
            f"{ours:.0%} against {theirs:.0%}"
            if metric in ("accuracy", "agreement")
            else f"{ours:.2f} against {theirs:.2f}"
        )

    def _against_original(self, results: Results, metric: str) -> Iterator[tuple[int, str]]:
        """The levels at which it is better, and those at which it is worse, each with its largest gap."""
        levels = [
            x for x in results.levels(self._variant) if self._has_original and (x or results is self._first)
        ]
        gaps = {
            x: results.difference(self._variant, REGULAR, x, metric)
            for x in levels
            if x or metric != "agreement"
        }
        for side, word in ((1, "better"), (-1, "worse")):
            if found := [level for level, gap in gaps.items() if _side(gap) == side]:
                most = max(found, key=lambda level: side * gaps[level].value)
                rest = [f"{level:g}" for level in found if level not in (most, 0)]
                others = ["on clean photos"] * (0 in found and most != 0)
                others += [f"at level{'s' * (len(rest) > 1)} {_listed(rest)}"] if rest else []
                text = f"{_SCORES[metric]} {word} than the original’s {_where(results.bias, most)}: "
                also = f" So too {_listed(others)}." if others else ""
                yield side, f"{text}{self._pair(results, REGULAR, most, metric)}.{also}"

    def _on_clean_photos(self) -> Iterator[tuple[int, str]]:
        results, key = self._first, (self._variant, 0.0, "agreement")
        if key in results and self._has_original and not results.is_for_one_level(self._variant):
            changed = 1 - results[key].value
            share = "none" if not changed else f"{changed:.0%}" if changed >= 0.01 else "under 1%"
            yield (
                -1 if changed > _MOST_CHANGED else 1,
                f"On clean photos, {share} of its answers differ from the original’s.",
            )

    def _against_rivals(self) -> Iterator[tuple[int, str]]:
        """What could be had more cheaply, at the strongest level."""
        results, level, control = self._first, self._first.bias.strongest, lead(self._first.variants)[1]
        constant = "a constant map that ignores the photo"
        rivals = [(MEAN_CAM, "pcc", constant), (RESTORED, "pcc", str(results.bias.repair))]
        rivals += [(control, "pcc", "plain fine-tuning")] if control and control != REGULAR else []
        where = "At the strongest level" if results.bias.is_continuous else "On the degraded photos"
        beaten = []
        for other, metric, name in [*rivals, (MEAN_CAM, "pcc_predicted", constant)]:
            if (other, level, metric) not in results:
                continue
            gap, is_own = results.difference(self._variant, other, level, metric), metric == "pcc_predicted"
            if gap.low <= 0:
                maps = "the heatmaps of its own answers" if is_own else "its heatmaps"
                how = "worse than" if gap.high < 0 else "not clearly beat"
                yield -1, f"{where} {maps} do {how} {name}: {self._pair(results, other, level, metric)}."
            elif not is_own:
                beaten.append(f"{name} ({results[other, level, metric].value:.2f})")
        if beaten:
            yield 1, f"{where} its heatmaps beat {_listed(beaten)}."


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
