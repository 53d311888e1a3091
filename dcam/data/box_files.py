"""Reading boxes as labelling tools write them: PASCAL VOC's XML, YOLO's text files and COCO's JSON."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from dcam.data import annotations
from dcam.data.labels import read_class_list, tidy
from dcam.errors import DcamError, brief
from dcam.io.files import read_text

_CLASS_LISTS = [
    "classes.txt",
    "obj.names",
    "classes.names",
    "class_names.txt",
    "labels.txt",
    "data.yaml",
    "dataset.yaml",
]
_OTHER_TEXTS = ("readme", "license", "licence", "train", "val", "valid", "test", "trainval")


@dataclasses.dataclass
class Annotation:
    """What a file says of one photo."""

    where: str
    place: Path
    """The photo's name, and the folders that tell it from others of that name."""
    boxes: list[tuple[str, Sequence[float]]]
    """Each one's class, and its top, left, bottom and right edge."""
    size: tuple[float, float] | None = None
    """The height and width in the units of those edges. None for the photo's own, in pixels."""
    mask: Path | None = None


def read_voc(files: Sequence[Path]) -> Iterator[Annotation]:
    """VOC counts pixels from 1, and includes both ends. The boxes of an object's parts are not objects."""
    for path in files:
        try:
            root = ElementTree.fromstring(annotations.require_file(path, "VOC").read_bytes())
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise DcamError(f"{path}: not valid XML ({brief(error)})") from error
        if root.tag != "annotation":
            raise DcamError(f"{path}: is XML, but not a PASCAL VOC annotation")
        boxes: list = []
        for each in root.findall("object"):
            texts = [each.findtext(f"bndbox/{edge}") for edge in ("ymin", "xmin", "ymax", "xmax")]
            top, left, bottom, right = _numbers(texts, f"{path}: an object's bndbox")
            boxes.append((tidy(each.findtext("name", "")), (top - 1, left - 1, bottom, right)))
        sides = [root.findtext(f"size/{side}") or 0 for side in ("height", "width")]
        yield Annotation(str(path), path, boxes, _size(sides, f"{path}: its size"))


def read_yolo(files: Sequence[Path], classes: Sequence[str]) -> Iterator[Annotation]:
    """A line has a class's number, and then a box's centre and sides or a polygon, as shares of the photo."""
    for path in files:
        boxes: list = []
        for where, line in annotations.lines(path, "YOLO"):
            separated = line.replace(",", " " if "." in line else ".")
            number, *values = _numbers(separated.split(), where)
            if len(values) in (4, 5):  # The fifth is a detector's confidence.
                x, y, width, height = values[:4]
                values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
            elif len(values) < 6 or len(values) % 2:
                raise DcamError(f"{where}: expected a class's number, x, y, width and height")
            if number not in range(len(classes)):
                raise DcamError(f"{where}: class {number:g} is unknown; the class list has {len(classes)}")
            xs, ys = values[::2], values[1::2]
            boxes.append((classes[int(number)], (min(ys), min(xs), max(ys), max(xs))))
        yield Annotation(str(path), path, boxes, (1, 1))


def is_yolo_file(path: Path) -> bool:
    is_other = path.name.lower() in _CLASS_LISTS or path.name.lower().partition(".")[0] in _OTHER_TEXTS
    return path.suffix.lower() == ".txt" and not is_other


def class_list(folder: Path) -> list[str]:
    """The one in that folder, in its `labels`, or in one of the two folders above it. It may be empty."""
    for parent in (folder, folder / "labels", *folder.resolve().parents[:2]):
        files = {path.name.lower(): path for path in parent.glob("*.*")}
        for path in (files[name] for name in _CLASS_LISTS if name in files):
            return _yaml_names(path) if path.suffix.lower() == ".yaml" else read_class_list(path)
    return []


def _yaml_names(path: Path) -> list[str]:
    try:
        names = yaml.load(read_text(path), yaml.BaseLoader)["names"]  # This loader makes nothing but text.
        return [tidy(names[str(n)] if isinstance(names, dict) else names[n]) for n in range(len(names))]
    except (yaml.YAMLError, TypeError, KeyError) as error:
        raise DcamError(f"{path}: has no list of names, numbered from 0 ({brief(error)})") from error


def coco_classes(path: Path) -> dict[str, str]:
    """By id. It is empty if the file is not one of COCO's instances."""
    items = annotations.json_items(annotations.require_file(path, "COCO"), "categories")
    return {str(item.get("id")): tidy(str(item.get("name"))) for _, item in items}


def read_coco(path: Path) -> Iterator[Annotation]:
    classes, photos = coco_classes(path), {}
    # The file's name, as in instances_val2017, is all that tells of the photos' folder.
    folder = path.parent / path.stem.rpartition("_")[2]
    for number, item in annotations.json_items(path, "images"):
        if not isinstance(name := item.get("file_name"), str):
            raise DcamError(f"{path}: image {number} lacks its file_name")
        size = _size([item.get("height") or 0, item.get("width") or 0], f"{path}: the size of {name}")
        photos[str(item.get("id"))] = Annotation(
            f"{path}, {name}", folder / name.replace("\\", "/"), [], size
        )
    for number, item in annotations.json_items(path, "annotations"):
        where, photo, kind = (
            f"{path}: annotation {number}",
            *(str(item.get(f"{x}_id")) for x in ("image", "category")),
        )
        if photo not in photos or kind not in classes:
            raise DcamError(f"{where} is for image {photo} and category {kind}, but one of those is unknown")
        if not isinstance(box := item.get("bbox"), list) or len(box) != 4:
            raise DcamError(f"{where} lacks a bbox of x, y, width and height")
        x, y, width, height = _numbers(box, where)
        photos[photo].boxes.append((classes[kind], (y, x, y + height, x + width)))
    yield from photos.values()


def _numbers(values: Sequence[Any], where: str) -> list[float]:
    try:
        if all(map(math.isfinite, numbers := list(map(float, values)))):
            return numbers
    except (TypeError, ValueError):
        pass
    raise DcamError(f"{where}: expected numbers; found {' '.join(map(str, values))[:60]!r}")


def _size(sides: Sequence[Any], where: str) -> tuple[float, float] | None:
    height, width = _numbers(sides, where)
    return (height, width) if height > 0 and width > 0 else None
