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
from dcam.data.dataset import FORMAT, MANIFEST, UNLABELLED, Dataset
from dcam.data.example import Example
from dcam.errors import DcamError, brief, some
from dcam.storage import digest, new_folder, write_json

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
    extra: Mapping[str, Any] | None = None,
) -> Dataset:
    """Streams (split, example) pairs into `out`, which appears whole or not at all.

    Examples whose split is None are divided into train and test, by class or group. That waits until all have
    been read, so that an unreadable photo changes no other's side. `skipped` is read last, too.
    """
    with new_folder(out) as draft:
        with tempfile.TemporaryFile(dir=draft) as spool:
            splits, labels, groups, ends = [], [], [], [0]
            for split, example in examples:
                splits.append(split)
                labels.append(example.labels)
                groups.append(example.group)
                ends.append(ends[-1] + spool.write(example.serialise(classes)))
            split_seed = seed if None in splits else None
            if split_seed is not None:
                test = set(splitting.held_out(labels, groups, TEST_SHARE, np.random.default_rng(seed)))
                splits = ["test" if index in test else "train" for index in range(len(splits))]
            written = {}
            for split in SPLITS:
                members = [index for index, side in enumerate(splits) if side == split]
                counts = np.bincount([i for index in members for i in labels[index]], minlength=len(classes))
                if members or split != "validation":
                    if "bundle" not in (extra or {}):  # Its classes are its teacher's, not its photos'.
                        _check_classes(name, split, classes, counts)
                    if not members:
                        cause = f"; it needs two {'groups' if any(groups) else 'photos'}" * (
                            split_seed is not None
                        )
                        raise DcamError(f"{name}: the {split} split has no readable photo{cause}")
                    shards = list(_write_shards(draft, split, members, spool, ends))
                    written[split] = {
                        "count": len(members),
                        "class_counts": counts.tolist(),
                        "shards": shards,
                    }
        content = {"task": task, "classes": list(classes), "split_seed": split_seed, "splits": written}
        content.update(extra or {})
        version = 3 if task == UNLABELLED or any(groups) else 2 if task == "caption" else 1
        header = {"format": FORMAT, "version": version, "name": name, "fingerprint": digest(content)}
        write_json(draft / MANIFEST, {**header, **content, "skipped": list(skipped)})
    return Dataset(out)


def _check_classes(name: str, split: str, classes: Sequence[str], counts: np.ndarray) -> None:
    if absent := [repr(label) for label, count in zip(classes, counts, strict=True) if not count]:
        raise DcamError(
            f"{name}: the {split} split has no readable photo of class {some(absent)}; "
            "each class needs photos in every split"
        )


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
