"""What the dataset builders share."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.commands.flags.data import builder_flags
from dcam.commands.script import Script

if TYPE_CHECKING:
    from dcam.data.dataset import Dataset


def print_dataset(dataset: "Dataset") -> None:
    counts = ", ".join(f"{count:,} {split}" for split, count in dataset.counts.items())
    kind = f"{len(dataset.classes)} classes, {dataset.task.replace('_', '-')}"
    if not dataset.has_labels:
        kind = "no labels"
    elif dataset.task == "caption":
        captions = sum(
            len(text.splitlines()) for split in dataset.counts for text in dataset.split(split).captions
        )
        kind = f"{captions:,} captions"
    print(f"Wrote {dataset.folder}: {kind}; {counts}; fingerprint {dataset.fingerprint[:12]}")


def prepare_published(script: Script, name: str) -> None:
    """The builder of one of `sources.PUBLISHED`. The flags that the script has declared go to its reader."""

    def prepare(source: Path, out: Path, strict: bool, **options: Any) -> None:
        from dcam.data.sources import PUBLISHED

        listing = PUBLISHED[name].list_photos(source, **options)
        print_dataset(listing.write(out, seed=options.get("seed", 0), strict=strict))

    script.flag("source", Path, "The dataset's folder.", required=True)
    builder_flags(script)
    script.run(prepare)
