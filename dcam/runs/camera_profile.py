"""Reading a camera's photos, for `dcam check` and `dcam train --camera`.

The first question is whether they are unlike the clean ones. Only then is a fault named, if any fits.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dcam.biases.as_taken import AsTaken
from dcam.biases.camera import Camera, Faults
from dcam.data.dataset import UNLABELLED, Photos
from dcam.data.feeding import Feeding
from dcam.data.images import decode
from dcam.data.listing import Entry, Listing
from dcam.data.named_photos import spread
from dcam.data.photo_arrays import rounded
from dcam.data.sources import open_listed
from dcam.errors import DcamError
from dcam.features.live import View
from dcam.io import cluster
from dcam.io.devices import true_float32
from dcam.models.familiarity import Kind, early_statistics
from dcam.runs.plan import Plan
from dcam.training.diagnosis import FEWEST_CLEAN_PHOTOS, Diagnosis
from dcam.training.trust_fit import statistics_of

_MOST_FAULTS, _MOST_FRAMES, _SIMULATED = 100, 600, 400
_FITTING_SHARE = 0.5  # The faults fit if so many of the frames are like clean photos that were given them.


@dataclasses.dataclass(frozen=True)
class Profile:
    """What was found in each of a camera's photos."""

    photos: Photos
    faults: list[dict[str, float]]
    unlikeness: np.ndarray
    """Above 1, a photo is unlike the clean ones."""
    has_look: bool
    """Whether the faults fail to account for the photos that are not clean."""

    @property
    def not_clean(self) -> np.ndarray:
        return np.flatnonzero((self.unlikeness > 1) | np.array(list(map(bool, self.faults))))

    @property
    def measured(self) -> list[Faults]:
        return spread([each for each in self.faults if each], _MOST_FAULTS)


def camera_photos(entries: Sequence[Entry], source: Path, plan: Plan, strict: bool) -> Photos:
    """The photos as the plan's model is fed them, with the model's numbers for any labels."""
    names = sorted({label for entry in entries for label in entry.labels})
    listing = Listing(source, list(entries), (), names, UNLABELLED, is_for_testing=True)
    dataset = open_listed(listing, strict)
    feeding, model = plan.splits["test"].feeding.ranged(dataset.extent), plan.model
    photos = dataclasses.replace(dataset.split("test"), feeding=feeding, size=model.network.image_size)
    return model.task.labelled(photos, dataset, model.classes, model.network) if names else photos


def unlabelled(files: Sequence[Path]) -> list[Entry]:
    return [Entry(Path(), str(file), (), "test") for file in files]


def as_taken(photos: Photos) -> View:
    return View(photos, AsTaken(), np.zeros(len(photos), np.float32))


def frames_of(photos: Photos) -> list[np.ndarray]:
    return [rounded(photos.fed(decode(photos[n].image))) for n in spread(range(len(photos)), _MOST_FRAMES)]


@true_float32()
def profile(photos: Photos, plan: Plan, is_named: bool = True) -> Profile:
    """What is clean is learned from the plan's training split. Unless `is_named`, no fault is looked for."""
    data, network = plan.dataset, plan.model.network
    if data.bundle:
        raise DcamError(f"{data.name}: is a privacy bundle, but a camera is compared with clean photos")
    if data.counts["train"] < FEWEST_CLEAN_PHOTOS:
        raise DcamError(
            f"{data.name}: has {data.counts['train']} training photos; it takes at least "
            f"{FEWEST_CLEAN_PHOTOS}, and better hundreds, to learn what clean ones look like"
        )
    clean = dataclasses.replace(data.split("train"), feeding=plan.splits["test"].feeding, size=photos.size)
    statistics = early_statistics(network)
    own = statistics_of(as_taken(photos), statistics, len(photos))
    unlikeness = Kind.of(statistics_of(as_taken(clean), statistics)).distance(own)

    # The faults' levels must not depend on how this model resizes.
    plain, camera = (
        dataclasses.replace(each, feeding=Feeding(value_range=each.feeding.value_range), size=(0, 0))
        for each in (clean, photos)
    )
    images = (decode(camera[position].image) for position in range(len(camera)))
    faults = Diagnosis(plain, max(network.image_size)).faults(images) if is_named else [{}] * len(photos)
    # Processors round differently, so all workers take the chief's findings.
    faults, unlikeness = cluster.chiefs([faults, unlikeness.tolist()])
    found = Profile(photos, faults, np.array(unlikeness), has_look=True)
    if not found.measured:
        return found
    simulated = View(clean, Camera([1.0], found.measured), np.ones(len(clean), np.float32))
    fits = Kind.of(statistics_of(simulated, statistics, _SIMULATED)).distance(own[found.not_clean]) <= 1
    return dataclasses.replace(found, has_look=cluster.chiefs(bool(fits.mean() < _FITTING_SHARE)))
