"""What a resumed run keeps from its first start, even if presets or downloads have changed since."""

import dataclasses
import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from dcam import cluster
from dcam.errors import UnreachableError
from dcam.models.backbones import Backbone
from dcam.progress import log
from dcam.runs.run_folder import RECORD, read_record
from dcam.training.recipes import RECIPES


@dataclasses.dataclass(frozen=True)
class EarlierRun:
    """The run.json in the folder that a command is about to use. The record is empty if there is none."""

    record: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def at(cls, folder: Path | None) -> "EarlierRun":
        if folder is None or not cluster.exists(folder / RECORD):
            return cls()
        text = json.dumps(read_record(folder)) if cluster.is_chief() else ""
        return cls(json.loads(str(cluster.gather({"text": text})[0]["text"])))

    def weights(self, backbone: Backbone, asked: str) -> str:
        """`imagenet` keeps meaning the source that the run began with, even if a preferred one is up now."""
        if asked.lower() != "imagenet" or self.record.get("weights", "").lower() in ("", "none"):
            return asked
        if self.record["version"] == 1:  # Each backbone had only its first source then.
            had_source = self.record["weights"].lower() == "imagenet"
            kept = backbone.sources[0].name if had_source else None
        else:
            kept = (self.record.get("weights_source") or {}).get("name")
        return next((source.name for source in backbone.sources if source.name == kept), asked)

    def preset_settings(self, preset: str) -> dict[str, Any]:
        """The settings that the run took from this preset, whose values may be different by now.

        Before version 3, a run did not record which of its settings were flags, so it keeps them all.
        """
        settings = self.record["settings"] if self.record.get("preset") == preset else {}
        flags = {recipe.prefix + name for name in self.record.get("flags", ()) for recipe in RECIPES.values()}
        return {name: value for name, value in settings.items() if name not in flags}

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


NO_RUN = EarlierRun()
