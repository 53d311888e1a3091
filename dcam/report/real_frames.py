"""What models say of a camera's own photos, for which no right answer is known."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from dcam.cams.overlay import overlay
from dcam.data.dataset import Photos
from dcam.data.feeding import Box
from dcam.data.images import decode
from dcam.data.named_photos import spread
from dcam.models.predictions import Predictions
from dcam.report.audit_findings import name_of
from dcam.report.contact_sheet import thumbnail

_SHOWN = 8


def shift_in_answers(ours: np.ndarray, others: np.ndarray, classes: Sequence[str]) -> tuple[str, str, str]:
    """The top class that is most often given beyond its share in `others`, and its share in each."""
    shares = [np.bincount(each.argmax(axis=1), minlength=len(classes)) / len(each) for each in (ours, others)]
    most = int(np.argmax(shares[0] - shares[1]))
    return name_of(most, classes), f"{shares[0][most]:.0%}", f"{shares[1][most]:.0%}"


@dataclasses.dataclass(frozen=True)
class RealFrames:
    """The original's and the trained model's answers."""

    photos: Photos
    before: Predictions
    after: Predictions

    def cards(
        self, classes: Sequence[str], box: Box, classifies: bool
    ) -> Iterator[list[tuple[Image.Image, str]]]:
        for position in spread(range(len(self.photos)), _SHOWN):
            photo = thumbnail(self.photos.seen(decode(self.photos[position].image)))
            card = [(Image.fromarray(photo), "Your photo")]
            for title, answers in (("Before", self.before), ("After", self.after)):
                assert answers.predicted_cams is not None
                said = answers.probabilities[position]
                label = f": {name_of(said.argmax(), classes)}, {said.max():.0%}" if classifies else ""
                card.append(
                    (Image.fromarray(overlay(photo, answers.predicted_cams[position, 0], box)), title + label)
                )
            yield card
