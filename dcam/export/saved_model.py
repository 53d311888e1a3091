"""A model as a SavedModel version for TF Serving."""

import dataclasses
import math
import os
from pathlib import Path

import filelock
import keras
import numpy as np
import tensorflow as tf

from dcam.data.feeding import WHOLE
from dcam.data.images import encode, format_of
from dcam.data.photo_arrays import rounded
from dcam.data.writing import as_os_error
from dcam.errors import DcamError
from dcam.export.decoding import MAX_BYTES, decode_photo, require, within_limits, within_pixels
from dcam.export.deployable import Deployable, Format, Runner
from dcam.export.overlays import overlay_png
from dcam.export.plain_ops import plain_function
from dcam.export.verification import verify
from dcam.export.warmup import write_warmup
from dcam.export.wording import WORDINGS, ClassNames
from dcam.io.files import write_json
from dcam.io.progress import log
from dcam.io.storage import is_unused, staged
from dcam.models.trust import LEAST_TRUSTED, WARNING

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
                    verify(model, _runner(model, draft, max_pixels), "TensorFlow's loader")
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


def _runner(model: Deployable, version: Path, max_pixels: int) -> Runner:
    loaded = tf.saved_model.load(str(version))

    def run(photo: np.ndarray, file: Path | None) -> dict[str, np.ndarray]:
        if photo.size > 3 * max_pixels:  # A client has to resize such a photo itself.
            photo, file = rounded(model.pixels(photo)[0]), None
        data = file.read_bytes() if file else b""
        is_decoded = 0 < len(data) <= MAX_BYTES and format_of(data) in ("jpeg", "png")
        try:
            outputs = loaded.serving_default([data]) if is_decoded else loaded.explain_pixels(photo[None])
        except tf.errors.InvalidArgumentError as error:
            raise DcamError(f"{file}: the export refuses this photo, which explain takes") from error
        return {name: each.numpy() for name, each in outputs.items()}

    return run


def _archive(deployable: Deployable, max_pixels: int) -> keras.export.ExportArchive:
    model, size, box = deployable.model, deployable.network.image_size, deployable.network.cam_box
    wording = WORDINGS.get(deployable.card.task, ClassNames)(model, deployable.card.classes)
    run, feeding = plain_function(model), deployable.card.feeding

    # The signatures share one graph of the network, and one of the decoder.
    @tf.function(input_signature=[tf.TensorSpec(x.shape, x.dtype) for x in model.inputs], autograph=False)
    def network(images: tf.Tensor, query: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = wording.labelled(run(images, query))
        if "trust" in outputs:
            outputs["warning"] = tf.where(outputs["trust"] < LEAST_TRUSTED, WARNING, "")
        return outputs

    def box_in(photo: tf.Tensor) -> tf.Tensor:
        return tf.cast(feeding.box_in_photo(box, tf.shape(photo)[-3:-1], size), tf.float32)

    def answers(images: tf.Tensor, boxes: tf.Tensor, query: tf.Tensor | None = None) -> dict[str, tf.Tensor]:
        outputs = network(
            images, wording.query(tf.fill(tf.shape(images)[:1], "")) if query is None else query
        )
        return outputs | {"cam_box": boxes} if feeding.crop or box != WHOLE else outputs

    @tf.function(input_signature=[tf.TensorSpec((), tf.string)], autograph=False)
    def decode(data: tf.Tensor) -> tf.Tensor:
        return decode_photo(data, max_pixels, feeding)

    def fed(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return feeding.resize(photo := decode(data), size), box_in(photo)

    def decode_batch(files: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        specs = tf.TensorSpec((*size, 3)), tf.TensorSpec((4,))
        return tf.map_fn(fed, within_limits(files), fn_output_signature=specs, parallel_iterations=4)

    def serving_default(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        return answers(*decode_batch(image_bytes))

    def explain_class(image_bytes: tf.Tensor, class_name: tf.Tensor) -> dict[str, tf.Tensor]:
        is_paired = tf.size(class_name) == tf.size(image_bytes)
        image_bytes, class_name = (
            require(is_paired, "give one class_name an image", x) for x in (image_bytes, class_name)
        )
        query = wording.query(within_limits(class_name))
        return answers(*decode_batch(image_bytes), query)

    def explain_overlay(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        """Each photo is decoded again, so that a batch is never held at full size."""
        outputs = serving_default(image_bytes)
        pictures = tf.map_fn(
            lambda pair: overlay_png(photo := decode(pair[0]), pair[1], box_in(photo)),
            (image_bytes, outputs["cam"]),
            fn_output_signature=tf.string,
            parallel_iterations=4,
        )
        return outputs | {"overlay_bytes": pictures}

    def explain_pixels(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        pixels = within_pixels(tf.shape(pixels)[1:3], max_pixels, within_limits(pixels))
        return answers(feeding.resize(pixels, size), tf.repeat(box_in(pixels)[None], tf.shape(pixels)[0], 0))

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
