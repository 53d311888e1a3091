"""A VOC, YOLO or COCO folder as labelled photos. A photo's labels are the classes of its boxes."""

from pathlib import Path

from dcam.data import annotations, box_files
from dcam.data.boxes import matched, read_annotations, with_boxes
from dcam.data.folders import find_photos, split_named
from dcam.data.images import is_video
from dcam.data.listing import Entry, Listing
from dcam.errors import DcamError

# Boxes inside class folders do not count, so only these folders and those of splits are searched.
_FOLDERS = ("annotations", "labels", "images")
_MASK_FOLDERS = {"segmentationclass", "segmentationobject", "masks"}


def is_at(root: Path) -> bool:
    splits = [path for path in root.iterdir() if path.is_dir() and split_named(path.name)]
    for folder in (root, *splits):
        inner = [path for path in folder.iterdir() if path.is_dir() and path.name.lower() in _FOLDERS]
        inner += [
            path for each in inner for path in each.iterdir() if path.is_dir() and split_named(path.name)
        ]
        for file in (path for each in (folder, *inner) for path in each.glob("[!.]*.*")):
            if file.suffix.lower() == ".xml" and b"<annotation" in _start(file):
                return True
            if file.suffix.lower() == ".json" and ("coco" in file.name or file.name.startswith("instances")):
                return True
            if box_files.is_yolo_file(file) and _is_for_a_photo(file, root) and box_files.class_list(root):
                return True
    return False


def _is_for_a_photo(file: Path, root: Path) -> bool:
    is_beside = any(file.with_suffix(suffix).exists() for suffix in (".jpg", ".JPG", ".jpeg", ".png"))
    return is_beside or "labels" in file.relative_to(root).parts


def _start(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(300)


def list_photos(source: Path, marks: bool = True) -> Listing:
    """`source` is the folder, or COCO's file of instances. Without `marks`, its boxes are not kept."""
    root = source if source.is_dir() else source.parent
    root = root.parent if source.is_file() and root.name.lower() == "annotations" else root
    found, classes = read_annotations(source)
    photos = [path for path in find_photos(root) if not is_video(path)]
    photos = [
        photo for photo in photos if _MASK_FOLDERS.isdisjoint(map(str.lower, photo.parts[len(root.parts) :]))
    ]
    pairs, listed, entries = matched(photos, found), _voc_splits(root), []
    if not pairs:
        raise DcamError(f"{source}: none of its annotations is for a photo in {root}")
    # YOLO gives a photo without objects no file.
    has_all = found[0].size == (1, 1)
    for photo in photos if has_all else pairs:
        name = photo.relative_to(root)
        labels = sorted({label for label, _ in pairs[photo].boxes}) if photo in pairs else []
        split = listed.get(photo.stem) or next(filter(None, map(split_named, name.parts[:-1])), None)
        entries.append(Entry(root, name.as_posix(), tuple(labels), split))
    if any(entry.split for entry in entries):
        entries = [entry for entry in entries if entry.split]
    used, present = set(map(id, pairs.values())), {label for entry in entries for label in entry.labels}
    missing = [f"{each.where}: no such photo" for each in found if id(each) not in used]
    listing = Listing(root, entries, missing, [name for name in classes if name in present])
    if source.is_dir() and len(entries) < len(photos):
        listing.remarks.append(
            f"{len(photos) - len(entries):,} photos without annotation or split are left out."
        )
    return with_boxes(listing, source, found, classes) if marks else listing


def _voc_splits(root: Path) -> dict[str, str]:
    files = {
        root / "ImageSets" / "Main" / f"{name}.txt": split_named(name) for name in ("train", "val", "test")
    }
    files = {root / "ImageSets" / "Main" / "trainval.txt": "train"} | files
    lists = ((annotations.lines(file, "VOC"), split) for file, split in files.items() if file.is_file())
    return {line.split()[0]: str(split) for lines, split in lists for _, line in lines}
