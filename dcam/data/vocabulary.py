"""From captions to word numbers and back."""

import collections
from collections.abc import Iterable, Sequence

import numpy as np
import regex

from dcam.layers.word_numbers import END, UNKNOWN

_MARKS = ["<end>", "<unknown>"]
MAX_WORDS = 20
MAX_REFERENCES = 5
# A word starts with a letter, and goes on through marks and joiners, such as the vowel signs of Hindi.
LETTERS, MARKS = r"\pL\pN'", "\\pM\u200c\u200d"


def words_of(caption: str) -> list[str]:
    """Lower case, without punctuation. The served graph splits in the same way."""
    return regex.findall(f"[{LETTERS}][{LETTERS}{MARKS}]*", caption.lower())


def normalised(captions: str) -> list[str]:
    """A photo's captions, as BLEU compares them."""
    return [" ".join(words_of(caption)) for caption in captions.splitlines()]


def build(captions: Iterable[str], size: int) -> list[str]:
    """The commonest words. Those seen once stay unknown, so that the model learns that some are."""
    counts = collections.Counter(word for text in captions for word in words_of(text))
    ranked = sorted((word for word in counts if counts[word] > 1), key=lambda word: (-counts[word], word))
    return [*_MARKS, *(ranked or sorted(counts))[:size]]


def steps_for(captions: Iterable[str]) -> int:
    """The longest caption's words, and its end."""
    return 1 + min(MAX_WORDS, max(len(words_of(line)) for text in captions for line in text.splitlines()))


def encode(captions: Sequence[str], vocabulary: Sequence[str], steps: int) -> np.ndarray:
    """(N, references, steps), from each photo's captions, one a line. A caption that is cut has no end."""
    numbers = {word: number for number, word in enumerate(vocabulary)}
    references = min(MAX_REFERENCES, max((len(text.splitlines()) for text in captions), default=1))
    words = np.full((len(captions), references, steps), -1, np.int32)
    for rows, text in zip(words, captions, strict=True):
        for row, caption in zip(rows, text.splitlines(), strict=False):
            some = [*(numbers.get(word, UNKNOWN) for word in words_of(caption)), END][:steps]
            row[: len(some)] = some
    return words


def decode(row: np.ndarray, vocabulary: Sequence[str]) -> str:
    return " ".join(vocabulary[number] for number in row if number > END)
