"""What a resumed run keeps from its first start, even if presets, downloads or processors have changed."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dcam.data.dataset import Dataset
from dcam.data.feeding import BUILT_IN
from dcam.errors import UnreachableError
from dcam.io import cluster
from dcam.io.progress import log
from dcam.models.backbones.backbone import StartingWeights
from dcam.runs.folder import RECORD, read_record
from dcam.runs.migrations import dataset_as_it_was, weights_as_they_were
from dcam.runs.model_choice import ModelChoice


@dataclasses.dataclass(frozen=True)
class EarlierRun:
    """The run.json in the folder that a command is about to use. The record is empty if there is none."""

    record: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def at(cls, folder: Path | None) -> "EarlierRun":
        if folder is None or not cluster.exists(folder / RECORD):
            return cls()
        return cls(cluster.chiefs(read_record(folder) if cluster.is_chief() else None))

    def dataset(self, dataset: Dataset) -> Dataset:
        return dataset_as_it_was(dataset, self.record)

    def start(self, start: StartingWeights) -> StartingWeights:
        return weights_as_they_were(start, self.record)

    def choice(self, choice: ModelChoice) -> ModelChoice:
        """The user's choice, with what was found or fetched for it then."""
        settings = self.record.get("assumed", {}) | self.record.get("settings", {})
        if not choice.is_own:
            return dataclasses.replace(
                choice, weights=self.weights(choice.weights or "imagenet"), as_begun=self.start
            )
        if not settings:
            return choice
        found = {name: settings[name] for name in vars(BUILT_IN) if name in settings}
        mapping = {name: getattr(choice, name) or settings.get(name) for name in ("cam_layer", "method")}
        return dataclasses.replace(choice, found_feeding=found, **mapping)

    def weights(self, asked: str) -> str:
        """`imagenet` keeps meaning the source that the run began with, even if a preferred one is up now."""
        source = self.record.get("weights_source")
        return source["name"] if source and asked.lower() == "imagenet" else asked

    def preset_settings(self, preset: str, recipe: str | None = None) -> dict[str, Any]:
        """The settings that the run took from this preset, whose values may be different by now."""
        settings = self.record["settings"] if self.record.get("preset") == preset else {}
        settings = settings.get(recipe, {}) if recipe else settings
        return {name: value for name, value in settings.items() if name not in self.record.get("flags", ())}

    def lacks(
        self, default: str, stand_in: str | None, fetch: Callable[[str], object], notes: list[str]
    ) -> bool:
        """Whether a dataset or backbone of the paper's cannot be downloaded, which `notes` then says.

        A run that began without it goes on without it, and keeps its note.
        """
        pattern = rf"the paper's [\w, ]*\b{default}\b[\w, ]*:"
        if not (note := next((n for n in self.record.get("notes", ()) if re.search(pattern, n)), None)):
            try:
                fetch(default)
                return False
            except UnreachableError as error:
                action = f"Using {stand_in} in place of" if stand_in else "No weights, and so no results, for"
                note = f"{action} the paper's {default}: {error}."
        if note not in notes:
            notes.append(note)
            log.warning("%s", note)
        return True
