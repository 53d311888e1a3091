"""Writing a prepared dataset."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import tensorflow as tf

from dcam.data import splitting
from dcam.data.dataset import FORMAT, MANIFEST, VERSION, Dataset
from dcam.data.example import Example
from dcam.data.images import content_digest
from dcam.errors import DcamError, brief, some
from dcam.io.digest import digest
from dcam.io.files import write_json
from dcam.io.parallel import map_ahead
from dcam.io.progress import log
from dcam.io.storage import new_folder

SPLITS = ("train", "validation", "test")
RECORDS_PER_SHARD = 1024
TEST_SHARE = 0.2


def write_dataset(
    out: Path,
    examples: Iterable[tuple[str | None, Example]],
    *,
    name: str,
    classes: Sequence[str],
    task: str = "single_label",
    seed: int = 0,
    skipped: Sequence[str] = (),
    remarks: Sequence[str] = (),
    extra: Mapping[str, Any] | None = None,
    links_copies: bool = True,
    is_for_testing: bool = False,
) -> Dataset:
    """Streams (split, example) pairs into `out`, which appears whole or not at all.

    Examples whose split is None are divided into train and test, by class or group. That waits until all have
    been read, so that an unreadable photo changes no other's side. `skipped` is read last, too.
    """
    with new_folder(out) as draft:
        with tempfile.TemporaryFile(dir=draft) as spool:
            splits, labels, groups, digests, ends = [], [], [], [], [0]
            for split, example, content in map_ahead(lambda x: (*x, content_digest(x[1].image)), examples, 8):
                digests.append(content)
                splits.append(split)
                labels.append(example.labels)
                groups.append(example.group)
                ends.append(ends[-1] + spool.write(example.serialise(classes)))
            split_seed = seed if None in splits else None
            if split_seed is not None:
                is_test = splitting.held_out(
                    labels, groups, digests if links_copies else (), TEST_SHARE, np.random.default_rng(seed)
                )
                splits = ["test" if each else "train" for each in is_test]
            remarks = [*remarks, *_shared_photos(splits, digests)]
            written = {}
            for split in SPLITS:
                members = [index for index, side in enumerate(splits) if side == split]
                counts = np.bincount(
                    [i for index in members for i in labels[index]], minlength=len(classes)
                ).tolist()
                if members or split == "test" or (split == "train" and not is_for_testing):
                    # A bundle's classes are its teacher's, and not its photos'.
                    if not is_for_testing and "bundle" not in (extra or {}):
                        _check_classes(name, split, classes, counts, any(groups) and split_seed is not None)
                    if not members:
                        kind = "groups" if any(groups) else "different photos"
                        cause = "" if split_seed is None else f"; it needs two {kind}"
                        raise DcamError(f"{name}: the {split} split has no readable photo{cause}")
                    shards = list(_write_shards(draft, split, members, spool, ends))
                    written[split] = {"count": len(members), "class_counts": counts, "shards": shards}
        facts = {"task": task, "classes": list(classes), "split_seed": split_seed, "splits": written}
        facts.update(extra or {})
        header = {"format": FORMAT, "version": VERSION, "name": name, "fingerprint": digest(facts)}
        write_json(draft / MANIFEST, {**header, **facts, "skipped": list(skipped), "remarks": remarks})
    for remark in remarks:
        log.warning("%s", remark)
    return Dataset(out)


def _shared_photos(splits: Sequence[str | None], digests: Sequence[str]) -> Iterator[str]:
    by_split = {name: [d for d, side in zip(digests, splits, strict=True) if side == name] for name in SPLITS}
    for name, others in (("validation", ["train"]), ("test", ["train", "validation"])):
        seen = {content for other in others for content in by_split[other]}
        if count := sum(content in seen for content in by_split[name]):
            yield (
                f"{count:,} of the {len(by_split[name]):,} {name} photos are identical to one "
                "that is used in training, so the scores on them are too good."
            )


def _check_classes(name: str, split: str, classes: Sequence[str], counts: list[int], by_group: bool) -> None:
    if absent := [repr(label) for label, count in zip(classes, counts, strict=True) if not count]:
        advice = "each class needs photos of its own in every split"
        if by_group:
            advice = "each class needs two groups. If those are coarser classes, give --columns=group=none"
        raise DcamError(f"{name}: the {split} split has no readable photo of class {some(absent)}; {advice}")


def _write_shards(
    folder: Path, split: str, members: list[int], spool: IO[bytes], ends: list[int]
) -> Iterator[dict[str, Any]]:
    # Dealt out in turn, so that a reader of one shard sees every class.
    total = -(-len(members) // RECORDS_PER_SHARD)
    for number in range(total):
        path = folder / f"{split}-{number:05}-of-{total:05}.tfrecord"
        with record_writer(path) as writer:
            for index in members[number::total]:
                spool.seek(ends[index])
                writer.write(spool.read(ends[index + 1] - ends[index]))
        with path.open("rb") as file:
            yield {"file": path.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


@contextlib.contextmanager
def record_writer(path: Path) -> Iterator[tf.io.TFRecordWriter]:
    with as_os_error(), tf.io.TFRecordWriter(bytes(path)) as writer:
        yield writer


@contextlib.contextmanager
def as_os_error() -> Iterator[None]:
    """TensorFlow reports a full disk as an error of its own."""
    try:
        yield
    except tf.errors.OpError as error:
        cause = "No space left on device" if "No space left" in error.message else brief(error)
        raise OSError(None, cause) from error
