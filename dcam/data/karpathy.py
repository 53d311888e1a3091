"""Captions in the JSON of Karpathy and Fei-Fei (2015): their splits of COCO, Flickr8k and Flickr30k."""

from pathlib import Path

from dcam.data import annotations
from dcam.data.listing import Entry, Listing
from dcam.data.vocabulary import words_of
from dcam.errors import DcamError

_SPLITS = {"train": "train", "restval": "train", "val": "validation", "test": "test"}


def list_photos(path: Path) -> Listing:
    """A photo is `filepath/filename`, relative to the JSON file's folder."""
    entries, missing = [], []
    for number, item in annotations.json_items(annotations.require_file(path, "Karpathy"), "images"):
        try:
            name = annotations.photo_name(
                Path(item.get("filepath", ""), item["filename"]).as_posix(), str(path)
            )
            split, captions = _SPLITS[item["split"]], [" ".join(s["raw"].split()) for s in item["sentences"]]
        except (KeyError, TypeError, AttributeError):
            raise DcamError(
                f"{path}: image {number} lacks the filename, split or sentences of a Karpathy split. For "
                "COCO's own JSON, name the folder that holds annotations/"
            ) from None
        if text := "".join(f"{caption}\n" for caption in captions if words_of(caption)):
            entries.append(Entry(path.parent, name, (), split, captions=text))
        else:
            missing.append(f"{path}: {name} has no caption")
    if not entries:
        raise DcamError(f"{path}: is JSON, but not a Karpathy split with captions; labels come in a CSV")
    return Listing(path, entries, missing, task="caption", name=path.stem)
