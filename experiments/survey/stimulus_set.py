"""A folder of stimuli: stimuli.json, and each photo's pictures."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

from dcam.errors import DcamError, some
from dcam.io.digest import digest
from dcam.io.files import read_versioned

FORMAT, VERSION, INDEX = "dcam-stimuli", 1, "stimuli.json"
LEVELS, CAMS, GRID = (0, 16, 32), ("unbiased", "biased", "debiased"), 5


def picture_name(photo: int, level: int, cam: str | None = None) -> str:
    return f"pictures/{photo:d}_{level:d}_{cam or 'photo'}.jpg"


class _Index(TypedDict):
    photos: dict[str, dict]
    shortlist: dict[str, list[int]]
    practice: list[int]


@dataclasses.dataclass(frozen=True)
class Stimuli:
    folder: Path
    photos: dict[int, dict[str, Any]]
    """By number: its `label`, and its maps' `cells`, by picture name."""
    shortlist: dict[str, list[int]]
    """By label. The first is the default."""
    practice: list[int]
    """One photo for the tutorial, and four for the screening."""

    @classmethod
    def read(cls, folder: Path) -> "Stimuli":
        if not (folder / INDEX).is_file():
            raise DcamError(f"{folder}: has no {INDEX}; `dcam survey stimuli` makes such a folder")
        content = read_versioned(folder / INDEX, FORMAT, VERSION, _Index)
        photos = {int(number): photo for number, photo in content["photos"].items()}
        return cls(folder, photos, content["shortlist"], content["practice"])

    def chosen(self, overruled: Sequence[str]) -> list[int]:
        """One photo for each label: its first, unless another of its shortlist is named."""
        labels = {str(number): label for label, numbers in self.shortlist.items() for number in numbers}
        picks: dict[str, int] = {}
        for text in map(str.strip, overruled):
            if text not in labels:
                raise DcamError(f"--choose: {text!r} is not on the shortlist, which has {some(labels, 50)}")
            if picks.setdefault(labels[text], int(text)) != int(text):
                raise DcamError(f"--choose names two photos of {labels[text]!r}; a study shows one of each")
        return [picks.get(label, numbers[0]) for label, numbers in self.shortlist.items()]

    def with_screening(self, numbers: Sequence[str], chosen: Sequence[int]) -> "Stimuli":
        """The same, with four other photos for the screening."""
        free = [str(number) for number in self.photos if number not in (*chosen, self.practice[0])]
        texts = [text.strip() for text in numbers]
        if len(texts) != len(self.practice[1:]) or len(set(texts) & set(free)) != len(texts):
            raise DcamError(
                f"--screening takes four different photos that nothing else shows, from {some(free, 50)}"
            )
        return dataclasses.replace(self, practice=[self.practice[0], *map(int, texts)])

    def renamed(self, pairs: Sequence[str]) -> "Stimuli":
        """The same, with labels changed by pairs of the form OLD=NEW."""
        names = {label: label for label in self.shortlist}
        for old, _, new in (map(str.strip, pair.partition("=")) for pair in pairs):
            if old not in names or not new:
                raise DcamError(f"--rename takes OLD=NEW, with OLD from {some(names, 10)}; received {old!r}")
            names[old] = new
        if len(set(names.values())) < len(names):
            raise DcamError("--rename gives two classes the same name")
        photos = {
            n: photo | {"label": names.get(photo["label"], photo["label"])}
            for n, photo in self.photos.items()
        }
        return dataclasses.replace(self, photos=photos)

    def pictures(self, photos: Sequence[int]) -> dict[str, bytes]:
        names = (picture_name(n, level, cam) for n in photos for level in LEVELS for cam in (None, *CAMS))
        return {name: (self.folder / name).read_bytes() for name in names}

    def setup(self, study: str, overruled: Sequence[str], seed: int, misses: int) -> dict[str, Any]:
        """All that fixes what participants see. It is stored with their answers."""
        chosen = self.chosen(overruled)
        used = [*chosen, *self.practice]
        return {
            "study": study,
            "wording": "paper",
            "seed": seed,
            "allowed_misses": misses,
            "chosen": chosen,
            "practice": self.practice,
            "labels": {str(number): self.photos[number]["label"] for number in used},
            "cells": {name: cells for number in used for name, cells in self.photos[number]["cells"].items()},
            "pictures": digest([picture.hex() for picture in self.pictures(used).values()]),
        }
