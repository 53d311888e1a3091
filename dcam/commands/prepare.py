"""What the dataset builders share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dcam.data.dataset import Dataset


def print_dataset(dataset: "Dataset") -> None:
    counts = ", ".join(f"{count:,} {split}" for split, count in dataset.counts.items())
    print(
        f"Wrote {dataset.folder}: {len(dataset.classes)} classes; {counts}; fingerprint {dataset.fingerprint[:12]}"
    )
