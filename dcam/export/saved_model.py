"""A model as a SavedModel version for TF Serving."""

import dataclasses
import math
import os
from pathlib import Path

import filelock
import keras
import numpy as np
import tensorflow as tf

from dcam.data.images import encode
from dcam.data.resizing import resize
from dcam.data.writing import as_os_error
from dcam.errors import DcamError
from dcam.export.decoding import decode_photo, require, within_limits, within_pixels
from dcam.export.deployable import Deployable, Format, Runner
from dcam.export.overlays import overlay_png
from dcam.export.plain_ops import plain_function
from dcam.export.verification import verify
from dcam.export.warmup import write_warmup
from dcam.export.wording import Captions, ClassNames
from dcam.models.grid import WHOLE
from dcam.progress import log
from dcam.storage import is_unused, staged, write_json

_XLA_MARK = (
    b"_XlaMustCompile\x12\x02(\x01"  # That attribute with the value true, as a protocol buffer has it.
)


@dataclasses.dataclass(frozen=True)
class SavedModel(Format):
    max_megapixels: float = 50.0
    level_head: bool = True

    name = "saved_model"
    takes_captioners = True

    def export(self, model: Deployable, folder: Path) -> Path:
        """Writes the next version under `folder`. The server takes only numbered folders, never a draft."""
        if not 0 < self.max_megapixels <= 500:
            raise DcamError(f"max_megapixels must be above 0 and at most 500; received {self.max_megapixels}")
        if (folder / "saved_model.pb").exists() or folder.is_file():
            raise DcamError(f"{folder}: expected the folder that holds the numbered versions")
        for path in folder.glob("[0-9]*"):
            if path.name.isdecimal() and not is_unused(path) and not any(path.glob("saved_model.pb*")):
                raise DcamError(
                    f"{folder}: its {path.name} is not a SavedModel version; choose another --out"
                )
        model = model.keeping(self.level_head)
        archive = _archive(model, max_pixels := round(self.max_megapixels * 1e6))
        with filelock.FileLock(folder / ".lock"):
            numbers = [int(path.name) for path in folder.iterdir() if path.name.isdecimal()]
            target = folder / str(max(numbers, default=0) + 1)
            with staged(target) as draft, as_os_error():
                archive.write_out(str(draft), verbose=False)
                write_json(draft / "assets.extra" / "classes.json", model.names)
                write_warmup(draft / "assets.extra" / "tf_serving_warmup_requests", self._warmup(model))
                if math.prod(model.network.image_size) <= max_pixels:  # Else it refuses the check's pictures.
                    verify(model, _runner(draft), "TensorFlow's loader")
                if _XLA_MARK in (draft / "saved_model.pb").read_bytes():
                    log.warning("a layer needs XLA, so start the server with --xla_cpu_compilation_enabled")
        return target

    def _warmup(self, model: Deployable) -> dict[str, dict[str, tf.Tensor]]:
        side = max(1, min(64, int(self.max_megapixels**0.5 * 1000)))
        noise = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
        files, name = tf.constant([encode(noise, lossless=False), encode(noise)]), model.card.classes[0]
        return {
            "serving_default": {"image_bytes": files[:1]},
            "explain_class": {"image_bytes": files, "class_name": tf.constant([os.fsencode(name)] * 2)},
            "explain_overlay": {"image_bytes": files[:1]},
            "explain_pixels": {"pixels": tf.constant(noise[None])},
        }


def _runner(version: Path) -> Runner:
    loaded = tf.saved_model.load(str(version))
    return lambda image: {
        name: each.numpy() for name, each in loaded.explain_pixels(image.astype(np.uint8)).items()
    }


def _archive(deployable: Deployable, max_pixels: int) -> keras.export.ExportArchive:
    model, size, box = deployable.model, deployable.network.image_size, deployable.network.cam_box
    wording = (Captions if "words" in model.output_names else ClassNames)(model, deployable.card.classes)
    run = plain_function(model)

    # The signatures share one graph of the network, and one of the decoder.
    @tf.function(input_signature=[tf.TensorSpec(x.shape, x.dtype) for x in model.inputs], autograph=False)
    def network(images: tf.Tensor, query: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = run(images, query)
        if box != WHOLE:
            outputs["cam_box"] = tf.tile(tf.constant([box], tf.float32), [tf.shape(images)[0], 1])
        return wording.labelled(outputs)

    @tf.function(input_signature=[tf.TensorSpec((), tf.string)], autograph=False)
    def decode(data: tf.Tensor) -> tf.Tensor:
        return decode_photo(data, max_pixels)

    def decode_batch(files: tf.Tensor) -> tf.Tensor:
        options = {"fn_output_signature": tf.TensorSpec((*size, 3)), "parallel_iterations": 4}
        return tf.map_fn(lambda data: resize(decode(data), size), within_limits(files), **options)

    def predicted(images: tf.Tensor) -> dict[str, tf.Tensor]:
        return network(images, wording.query(tf.fill(tf.shape(images)[:1], "")))

    def serving_default(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        return predicted(decode_batch(image_bytes))

    def explain_class(image_bytes: tf.Tensor, class_name: tf.Tensor) -> dict[str, tf.Tensor]:
        is_paired = tf.size(class_name) == tf.size(image_bytes)
        image_bytes, class_name = (
            require(is_paired, "give one class_name an image", x) for x in (image_bytes, class_name)
        )
        query = wording.query(within_limits(class_name))
        return network(decode_batch(image_bytes), query)

    def explain_overlay(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        """Each photo is decoded again, so that a batch is never held at full size."""
        outputs = serving_default(image_bytes)
        pictures = tf.map_fn(
            lambda pair: overlay_png(decode(pair[0]), pair[1], box),
            (image_bytes, outputs["cam"]),
            fn_output_signature=tf.string,
            parallel_iterations=4,
        )
        return outputs | {"overlay_bytes": pictures}

    def explain_pixels(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        return predicted(
            resize(within_pixels(tf.shape(pixels)[1:3], max_pixels, within_limits(pixels)), size)
        )

    files, labels = (tf.TensorSpec((None,), tf.string, name) for name in ("image_bytes", "class_name"))
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", serving_default, [files])
    archive.add_endpoint("explain_class", explain_class, [files, labels])
    archive.add_endpoint("explain_overlay", explain_overlay, [files])
    archive.add_endpoint(
        "explain_pixels", explain_pixels, [tf.TensorSpec((None, None, None, 3), tf.uint8, "pixels")]
    )
    return archive
