"""What the dataset builders share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.commands import shared_flags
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

    def prepare(source: str, out: str, strict: bool, **options: Any) -> None:
        from dcam.data.sources import PUBLISHED

        listing = PUBLISHED[name].list_photos(Path(source).expanduser(), **options)
        print_dataset(listing.write(Path(out).expanduser(), seed=options.get("seed", 0), strict=strict))

    script.flag("source", str, None, "The dataset's folder.", required=True)
    shared_flags.builder_flags(script)
    script.run(prepare)


def prepare_listed(doc: str | None, argv: Sequence[str] | None, source_help: str) -> None:
    """The builder of class folders and of tables."""

    def prepare(
        source: str, out: str, strict: bool, seed: int, degraded: str | None = None, **rules: str
    ) -> None:
        from dcam.data.sources import list_photos

        listing = list_photos(source, degraded, shared_flags.take_label_rules(rules))
        print_dataset(listing.write(Path(out).expanduser(), seed=seed, strict=strict))

    script = Script(doc, argv)
    script.flag("source", str, None, source_help, required=True)
    shared_flags.builder_flags(script)
    shared_flags.degraded_flag(script)
    shared_flags.label_flags(script)
    script.flag("seed", int, 0, "The seed of the split, where the photos have none.", lower_bound=0)
    script.run(prepare)
