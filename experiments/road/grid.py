"""Runs the grid. Each step leaves a file, and a step whose file exists is passed over."""

import dataclasses
import itertools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from dcam.biases import simulated
from dcam.data.dataset import Dataset, Photos
from dcam.data.splitting import sampled
from dcam.features.live import pixels
from dcam.io.devices import announce_device
from dcam.io.files import numbered, read_arrays, write_arrays
from dcam.io.progress import log
from dcam.road import removal
from dcam.road.attribution import FAMILIES, METHODS, Attributor
from dcam.road.gain import train_gain
from dcam.road.imputers import impute
from dcam.road.scaled_classifier import ScaledClassifier
from dcam.runs.folder import open_run

from .design import Design
from .learner import Learner
from .outcome import Outcome
from .tables import write_outcome

LEAK_FRACTION = 0.5

_BLOCK = 2500
_GAN_STEPS_AN_EPOCH = 100
Arrays = dict[str, Any]


def run_grid(
    design: Design, dataset: Dataset, out: Path, description: dict[str, Any], flags: Sequence[str] = ()
) -> None:
    """`flags` names the fields of `design` that the user gave."""
    parts = [sampled(dataset.split(name), getattr(design, f"{name}_photos")) for name in ("train", "test")]
    settings = {"command": "road-study", "data_fingerprint": dataset.fingerprint, **vars(design)}
    description |= {"data": dataset.name, "photos": [len(photos) for photos in parts]}
    with open_run(out, settings, description, flags=flags) as folder:
        log.info(
            "Data      %s: %s training and %s test photos", dataset.name, *(f"{len(p):,}" for p in parts)
        )
        announce_device()
        log.info("Folder    %s", out)
        images = np.concatenate([_images(photos, design) for photos in parts])
        labels, cut = np.concatenate([photos.labels[:, 0] for photos in parts]), len(parts[0])
        outcome = Outcome(design, labels[cut:], images[[cut]])
        for seed in range(design.seeds):
            with folder.timing("grid"):
                _Repeat(design, dataset, images, labels, cut, seed, folder.work(seed)).run(outcome)
        write_outcome(out, outcome, folder.record)


def _images(photos: Photos, design: Design) -> np.ndarray:
    photos = dataclasses.replace(photos, size=(design.image_size, design.image_size))
    return pixels(photos, np.arange(len(photos)), simulated("blur"), 0) / 255


class _Repeat:
    """One seed. The training photos come first in `images`, and the test photos start at `cut`."""

    def __init__(
        self,
        design: Design,
        dataset: Dataset,
        images: np.ndarray,
        labels: np.ndarray,
        cut: int,
        seed: int,
        work: Path,
    ) -> None:
        self.design, self.dataset, self.seed, self.work = design, dataset, seed, work
        self.images, self.labels, self.train, self.test = images, labels, slice(cut), slice(cut, None)
        self.learner = Learner(design, len(dataset.classes), cut, seed)
        self.retrained = ScaledClassifier(self.learner.model, images, "unit")

    def run(self, outcome: Outcome) -> None:
        design = self.design
        base = self._once("base", self._base)
        outcome.clean_retrained.append(base.pop("right"))
        self.explained = ScaledClassifier(self._map_model(list(base.values())), self.images, "unit")
        outcome.clean.append(self._right(self.explained, self.images[self.test]))
        accuracies = (outcome.clean[-1].mean(), outcome.clean_retrained[-1].mean())
        log.info(
            "Seed %d: on whole photos, accuracy %.3f for the maps, %.3f retrained", self.seed, *accuracies
        )
        if design.gan:  # It is seeded, so a resumed run trains the same one again.
            self.gan = train_gain(self.images[self.train], _GAN_STEPS_AN_EPOCH * design.epochs, self.seed)
            outcome.gan = outcome.gan or self.gan
        ranks: dict[str, np.ndarray] = {}
        for family in FAMILIES:
            copies, noise = (getattr(design, f"{family}_{name}") for name in ("copies", "noise"))
            attributor = Attributor(self.explained, "logit", design.steps, copies, noise)
            starts = range(0, len(self.images), _BLOCK)
            blocks = [
                self._once(f"ranks_{family}_{start}", self._ranks, attributor, family, start)
                for start in starts
            ]
            ranks |= {method: np.concatenate([block[method] for block in blocks]) for method in blocks[0]}
        outcome.example = outcome.example or {name: -1.0 * r[self.test][:1] for name, r in ranks.items()}
        for method, order, imputer, fraction in itertools.product(
            METHODS, removal.ORDERS, design.imputers, design.fractions
        ):
            keep = removal.kept(ranks[method], fraction, order)
            cell = self._once(f"{method}_{order}_{imputer}_{fraction:g}", self._cell, keep, imputer)
            outcome.cells[self.seed, method, order, imputer, fraction] = cell
        ranks["random"] = removal.ranks(
            np.zeros((len(self.images), 1, 1)), self.explained.size, np.random.default_rng(self.seed)
        )
        for method, each in ranks.items():
            outcome.leaks[self.seed, method] = self._once(f"masks_{method}", self._leak, each)["right"]

    def _map_model(self, base_weights: list[np.ndarray]) -> keras.Model:
        """The model that is explained and tested without retraining. In the paper there is one kind."""
        if not self.design.map_epochs:
            twin = keras.models.clone_model(self.learner.model)
            twin.set_weights(base_weights)
            return twin
        photos = sampled(self.dataset.split("train"), self.design.map_photos)
        learner = Learner(self.design.for_map_model(), len(self.dataset.classes), len(photos), self.seed)

        def trained() -> Arrays:
            learner.fit(_images(photos, self.design), photos.labels[:, 0], augments=True)
            return numbered(learner.model.get_weights())

        learner.model.set_weights(list(self._once("map_model", trained).values()))
        return learner.model

    def _once(self, name: str, make: Callable[..., Arrays], *arguments: Any) -> Arrays:
        file = self.work / f"{name}.npz"
        if not file.exists():
            began = time.perf_counter()
            write_arrays(file, make(*arguments))
            log.info("Seed %d: %s (%.0f s)", self.seed, name, time.perf_counter() - began)
        return read_arrays(file)

    def _right(self, scaled_model: ScaledClassifier, test_images: np.ndarray) -> np.ndarray:
        return scaled_model.verdicts(test_images, self.labels[self.test])[:, 0].astype(bool)

    def _base(self) -> Arrays:
        self.learner.fit(self.images[self.train], self.labels[self.train])
        right = self._right(self.retrained, self.images[self.test])
        return {"right": right, **numbered(self.learner.model.get_weights())}

    def _ranks(self, attributor: Attributor, family: str, start: int) -> Arrays:
        rows, seed = slice(start, start + _BLOCK), self.seed * len(self.images) + start
        maps = attributor.maps(
            self.images[rows], self.labels[rows], [m for m in METHODS if m.startswith(family)], seed
        )
        return {
            name: removal.ranks(each, self.explained.size, np.random.default_rng(seed))
            for name, each in maps.items()
        }

    def _filled(self, rows: slice, keep: np.ndarray, imputer: str, seed: int) -> np.ndarray:
        if imputer == "gain":
            return self.gan(self.images[rows], keep[rows])
        return impute(self.images[rows], keep[rows], seed=seed, method=imputer)

    def _cell(self, keep: np.ndarray, imputer: str) -> Arrays:
        """Both strategies' verdicts, and the seconds that each would take by itself."""
        began = time.perf_counter()
        test = self._filled(self.test, keep, imputer, 2 * self.seed)
        kept_model, midway = self._right(self.explained, test), time.perf_counter()
        train = self._filled(self.train, keep, imputer, 2 * self.seed + 1)
        self.learner.fit(train, self.labels[self.train])
        seconds = [midway - began, time.perf_counter() - began]
        return {"right": np.stack([kept_model, self._right(self.retrained, test)]), "seconds": seconds}

    def _leak(self, ranks: np.ndarray) -> Arrays:
        masks = removal.kept(ranks, LEAK_FRACTION, "morf").astype(np.float32)[..., None].repeat(3, axis=3)
        self.learner.fit(masks[self.train], self.labels[self.train])
        return {"right": self._right(self.retrained, masks[self.test])}
