"""COCO captions, 2014 or 2017. Its train photos train, and its val photos test."""

from collections.abc import Iterator
from pathlib import Path

from dcam.data import annotations
from dcam.data.listing import Entry, Listing
from dcam.data.vocabulary import words_of
from dcam.errors import DcamError, check_choice

YEARS = ("2014", "2017")


def is_at(root: Path) -> bool:
    return any(root.glob("annotations/captions_*201[47].json"))


def list_photos(root: Path, year: str | None = None) -> Listing:
    """With both years in the folder, the default is 2014, the paper's."""
    year = year or next((year for year in YEARS if _file(root, f"train{year}").is_file()), YEARS[-1])
    check_choice("year", year, YEARS)
    entries, missing = [], []
    for part, split in ((f"train{year}", "train"), (f"val{year}", "test")):
        path = annotations.require_file(_file(root, part), "COCO")
        names: dict[str, str] = {}
        for key, name in _items(path, "images", "id", "file_name"):
            if names.setdefault(key, name) != name:
                raise DcamError(f"{path}: two images have the id {key} ({names[key]} and {name})")
        captions = dict.fromkeys(names, "")
        for key, caption in _items(path, "annotations", "image_id", "caption"):
            if key not in captions:
                raise DcamError(f"{path}: has a caption for image {key}, which is missing from its images")
            if words_of(caption):
                captions[key] += " ".join(caption.split()) + "\n"
        for key, name in names.items():
            name = f"{part}/{annotations.photo_name(name, str(path))}"
            if captions[key]:
                entries.append(Entry(root, name, (), split, captions=captions[key]))
            else:
                missing.append(f"{path}: {name} has no caption")
        if not any(captions.values()):
            raise DcamError(f"{path}: holds no captions")
    return Listing(root, entries, missing, task="caption", name=f"coco{year}")


def _file(root: Path, part: str) -> Path:
    return root / "annotations" / f"captions_{part}.json"


def _items(path: Path, section: str, key: str, text: str) -> Iterator[tuple[str, str]]:
    for number, item in annotations.json_items(path, section):
        if not isinstance(item.get(key), int | str) or not isinstance(item.get(text), str):
            raise DcamError(f"{path}: item {number} of its {section} lacks its {key} or {text}")
        yield str(item[key]), item[text]
