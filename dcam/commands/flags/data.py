"""Flags about the photos, and the bias that is applied to them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dcam.biases import BIASES
from dcam.biases.day_to_night import DayToNight
from dcam.commands.script import Script, one_of
from dcam.data.labels import TableRules
from dcam.errors import DcamError

if TYPE_CHECKING:
    from dcam.data.dataset import Dataset


def strict_flag(script: Script) -> None:
    script.flag("strict", bool, "Stop if a photo is unreadable, rather than skip it with a warning.", False)


def table_flags(script: Script) -> None:
    text = "A table: the headings for file, label, split, degraded or group, as in label=species,group=none."
    script.flag("columns", list, text)
    text = "A table: what stands between the labels in a cell: a character, space, or none. Default: guessed."
    script.flag("label_separator", str, text)
    script.flag("label_case", str, "A table: keep or ignore the case of labels. Default: guessed.")


def take_table_rules(options: dict[str, Any]) -> TableRules:
    """Removes the flags of `table_flags` from `options`."""
    columns: dict[str, list[str]] = {}
    for text in options.pop("columns", ()):
        part, _, heading = text.partition("=")
        if not heading:
            raise DcamError(f"--columns takes PART=HEADING, as in label=species,group=none; received {text}")
        columns.setdefault(part.strip(), []).append(heading)
    return TableRules(options.pop("label_separator", None), options.pop("label_case", None), columns or None)


def take_dataset(options: dict[str, Any], for_testing: bool = False) -> "Dataset":
    """Removes the flags about the photos from `options`, and opens those."""
    from dcam.data.sources import open_data

    data, strict, degraded = options.pop("data"), options.pop("strict"), options.pop("degraded", None)
    return open_data(
        data, strict, degraded, take_table_rules(options), options.pop("boxes", None), for_testing
    )


def builder_flags(script: Script) -> None:
    script.flag("out", Path, "A new or empty folder for the dataset.", required=True)
    strict_flag(script)


def degraded_flag(script: Script) -> None:
    script.flag("degraded", str, "A folder of really degraded photos, named as their clean partners.")


def boxes_flag(script: Script) -> None:
    script.flag("boxes", str, "Where the objects are: VOC's XML or PNG masks, YOLO's text, or COCO's JSON.")


def data_flags(script: Script) -> None:
    script.flag(
        "data",
        str,
        "Class folders, a plain folder, a CSV, a prepared dataset, a bundle, or scenes.",
        required=True,
    )
    degraded_flag(script)
    strict_flag(script)
    table_flags(script)
    bias_flags(script)


def bias_flags(script: Script) -> None:
    names = one_of([*BIASES, DayToNight.name])
    script.flag("bias", str, f"The fault to simulate: {names}; several with commas; or all.")
    script.flag("levels", list, "Such as 8,16,32, or for several biases blur=16,32,fog=2. 0 is added.")


def parse_levels(texts: list[str] | None) -> list[float] | dict[str, list[float]] | None:
    if texts is None:
        return None
    by_name: dict[str, list[float]] = {}
    name = ""
    try:
        for text in texts:
            owner, _, number = text.rpartition("=")
            by_name.setdefault(name := owner.strip() or name, []).append(float(number))
        if "" in by_name and len(by_name) > 1:
            raise ValueError
    except ValueError:
        raise DcamError(
            f"--levels takes numbers, as in 8,16 or blur=8,16,fog=2; received {','.join(texts)}"
        ) from None
    return by_name.get("", by_name)
