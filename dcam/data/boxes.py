"""Giving each photo of a listing the boxes or the mask of its objects."""

import collections
import dataclasses
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from dcam.data import box_files, images
from dcam.data.box_files import Annotation
from dcam.data.folders import walk
from dcam.data.listing import Entry, Listing
from dcam.data.masks import VOC_CLASSES, read_mask
from dcam.errors import DcamError, some

_SLACK = 0.01  # Tools round a box at the photo's edge to a little outside it.


def read_annotations(path: Path) -> tuple[list[Annotation], list[str]]:
    """Those in a file or below a folder, and their class list if they have one. Boxes come before masks."""
    if not path.exists():
        raise DcamError(f"{path}: no such file or folder of boxes")
    files = sorted(walk(path)) if path.is_dir() else [path]
    by_suffix = collections.defaultdict(list)
    for file in files:
        by_suffix[file.suffix.lower()].append(file)
    if by_suffix[".xml"]:
        return list(box_files.read_voc(by_suffix[".xml"])), []
    # COCO's files of captions and key points list the same photos again.
    jsons = [file for file in by_suffix[".json"] if not file.name.startswith(("captions", "person_key"))]
    if coco := {file: names for file in jsons if (names := box_files.coco_classes(file))}:
        classes = dict.fromkeys(name for names in coco.values() for name in names.values())
        return [each for file in coco for each in box_files.read_coco(file)], list(classes)
    classes_listed = box_files.class_list(path if path.is_dir() else path.parent)
    if texts := list(filter(box_files.is_yolo_file, files)):
        if not classes_listed:
            raise DcamError(f"{path}: YOLO's boxes need their class list, as classes.txt or data.yaml")
        return list(box_files.read_yolo(texts, classes_listed)), classes_listed
    if by_suffix[".png"]:
        masks = [Annotation(str(file), file, [], mask=file) for file in by_suffix[".png"]]
        return masks, [name for name in classes_listed if name.strip("_").lower() != "background"]
    raise DcamError(f"{path}: holds no VOC .xml, COCO .json, YOLO .txt or mask .png files")


def matched(photos: Sequence[Path], found: Sequence[Annotation]) -> dict[Path, Annotation]:
    """By a photo's name without its suffix. Among several of one name, the most folders in common decide."""
    by_stem, pairs = collections.defaultdict(list), {}
    for each in found:
        by_stem[each.place.stem.casefold()].append(each)
    claims = collections.defaultdict(list)
    for photo in dict.fromkeys(photos):
        stem = photo.stem.casefold()
        rivals = [
            (_shared(photo, each.place), each) for each in by_stem[stem] or by_stem[photo.name.casefold()]
        ]
        most = max((count for count, _ in rivals), default=0)
        for shared, each in rivals:
            if shared == most:
                claims[id(each)].append((shared, photo, each))
    for own in claims.values():
        most = max(count for count, _, _ in own)
        best = [claim for claim in own if claim[0] == most]
        _, photo, each = best[0]
        if len(best) > 1 or photo in pairs:
            others = [claim[1] for claim in best] if len(best) > 1 else [photo]
            raise DcamError(
                f"{each.where}: its name is not enough to match it with {some(others, 2)}; put the boxes in "
                "subfolders that are named as the photos' are"
            )
        pairs[photo] = each
    return pairs


def _shared(first: Path, second: Path) -> int:
    return len(set(first.absolute().parent.parts) & set(second.absolute().parent.parts))


def with_boxes(
    listing: Listing, source: Path, found: Sequence[Annotation], classes: Sequence[str]
) -> Listing:
    """Each photo keeps the boxes of its own labels. What is wrong with any is named in the remarks."""
    if not listing.classes:
        raise DcamError(f"{listing.source}: has no class labels, so there is nothing for boxes to mark")
    pairs = matched([entry.files[0] for entry in listing.entries], found)
    known = {name.casefold(): name for name in listing.classes}
    numbered = classes or (VOC_CLASSES if known.keys() <= set(VOC_CLASSES) else ())
    entries, problems = [], collections.defaultdict[str, dict](dict)
    for entry in listing.entries:
        each = pairs.get(entry.files[0])
        if each and (frame := images.frame_of(entry.files[0])):
            placing = _Placing(each, entry, *frame, known, problems)
            entry = dataclasses.replace(entry, boxes=tuple(placing.boxes()), mask=placing.mask(numbered))
        entries.append(entry)
    remarks = [f"{what}: {some(places, 4)}." for what, places in problems.items()]
    bare = sum(not entry.boxes and not entry.mask for entry in entries)
    if bare == len(entries):
        cause = remarks[0] if remarks else "They are matched by the files' names."
        raise DcamError(f"{source}: marks the label of no photo in {listing.source}. {cause}")
    if bare:
        remarks.insert(0, f"{bare:,} of the {len(entries):,} photos have no box or mask of their label.")
    return dataclasses.replace(listing, entries=entries, remarks=[*listing.remarks, *remarks])


@dataclasses.dataclass(frozen=True)
class _Placing:
    """Puts an annotation on the upright photo."""

    annotation: Annotation
    entry: Entry
    sides: tuple[int, int]
    orientation: int
    known: dict[str, str]
    problems: dict[str, dict]

    def _is_sideways(self, size: Sequence[float]) -> bool | None:
        """Tools show a photo upright, unless the size that they note is that of its stored pixels.

        Returns None if that size lies the other way, but the photo has no turn to explain it.
        """
        ours, theirs = (np.log(height / width) for height, width in (self.sides, size))
        if abs(ours + theirs) > 0.02 or abs(ours) < 0.02:
            return False
        if self.orientation > 4:
            return True
        self.problems["Left out, as they are for a photo that lies on its side"][self.annotation.where] = None
        return None

    def _label(self, name: str) -> str | None:
        if (label := self.known.get(name.casefold())) is None:
            self.problems["Objects of a class that the photos lack are left out"][repr(name)] = None
        return label if label in self.entry.labels else None

    def boxes(self) -> Iterator[tuple[str, tuple[float, ...]]]:
        size = self.annotation.size or self.sides
        if (is_sideways := self._is_sideways(size)) is None:
            return
        for name, edges in self.annotation.boxes:
            corners = np.sort(np.reshape(edges, (2, 2)) / size, axis=0)
            if is_sideways:
                corners = np.sort(np.abs(self._mirrored - corners[:, ::-1]), axis=0)
            slack = _SLACK + 1 / np.array(self.sides)
            if (corners < -slack).any() or (corners > 1 + slack).any():
                self.problems["A box reaches outside its photo, and is cut to it"][self.annotation.where] = (
                    None
                )
            corners = corners.clip(0, 1)
            if (label := self._label(name)) and (corners[1] > corners[0]).all():
                yield label, tuple(corners.ravel().round(6).tolist())

    @property
    def _mirrored(self) -> np.ndarray:
        """Whether the rows, and the columns, run backwards once a photo on its side is transposed."""
        return np.array([self.orientation in (7, 8), self.orientation in (6, 7)])

    def mask(self, classes: Sequence[str]) -> bytes | None:
        if not self.annotation.mask:
            return None
        numbers, names = read_mask(self.annotation.mask, classes, self.entry.labels)
        if (is_sideways := self._is_sideways(numbers.shape)) is None:
            return None
        order, table = sorted(self.entry.labels, key=list(self.known.values()).index), np.zeros(256, np.uint8)
        for number, name in names.items():
            table[number] = order.index(label) + 1 if (label := self._label(name)) else 0
        slots = table[np.flip(numbers.T, tuple(np.flatnonzero(self._mirrored))) if is_sideways else numbers]
        Image.fromarray(slots).save(buffer := io.BytesIO(), "PNG")
        return buffer.getvalue() if slots.any() else None
