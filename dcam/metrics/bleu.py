"""Corpus BLEU-4, by sacrebleu, on the scale 0 to 1. Captions are normalised before they come here."""

import collections
import itertools
from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics import BLEU

_CANDIDATES, _JUDGED_ON = 100, 300


def statistics(captions: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    """(N, 10): what each photo adds to a corpus's matches, n-grams and lengths."""
    bleu = BLEU(tokenize="none", effective_order=True)
    scores = (bleu.sentence_score(*pair) for pair in zip(captions, references, strict=True))
    return np.array([[*s.counts, *s.totals, s.sys_len, s.ref_len] for s in scores], np.float64)


def bleu4(counts: np.ndarray, draws: np.ndarray) -> np.ndarray:
    sums = (draws @ counts).astype(int).tolist()
    return np.array([BLEU.compute_bleu(s[:4], s[4:8], s[8], s[9], "exp").score / 100 for s in sums])


def best_constant(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> str:
    """Of the commonest candidates, the one that scores best when it is said of every photo."""
    sample = references[:: max(1, len(references) // _JUDGED_ON)]
    bleu = BLEU(tokenize="none", references=list(itertools.zip_longest(*sample)))
    common = [caption for caption, _ in collections.Counter(candidates).most_common(_CANDIDATES)]
    return max(common, key=lambda caption: bleu.corpus_score([caption] * len(sample), None).score)
