"""A model as a SavedModel version for TF Serving."""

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
from dcam.export.decoding import decode_batch, require, within_limits, within_pixels
from dcam.export.warmup import write_warmup
from dcam.export.wording import Captions, ClassNames
from dcam.models.grid import WHOLE, Box
from dcam.storage import is_unused, staged, write_json


def export(
    model: keras.Model, classes: list[str], biases: list[str], box: Box, base: Path, max_megapixels: float
) -> Path:
    """Writes the next version under `base`. The server takes only numbered folders, never a draft."""
    if not 0 < max_megapixels <= 500:
        raise DcamError(f"max_megapixels must be above 0 and at most 500; received {max_megapixels}")
    if (base / "saved_model.pb").exists() or base.is_file():
        raise DcamError(f"{base}: expected the folder that holds the numbered versions")
    for path in base.glob("[0-9]*"):
        if path.name.isdecimal() and not is_unused(path) and not any(path.glob("saved_model.pb*")):
            raise DcamError(f"{base}: its {path.name} is not a SavedModel version; choose another --out")
    if not all(np.isfinite(variable.numpy()).all() for variable in model.weights):
        raise DcamError("the model has weights that are not finite, so it would serve NaN")
    archive = _archive(model, classes, box, round(max_megapixels * 1e6))
    side = max(1, min(64, int(max_megapixels**0.5 * 1000)))
    noise = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    files = tf.constant([encode(noise, lossless=False), encode(noise)])
    requests = {
        "serving_default": {"image_bytes": files[:1]},
        "explain_class": {"image_bytes": files, "class_name": tf.constant([os.fsencode(classes[0])] * 2)},
        "explain_pixels": {"pixels": tf.constant(noise[None])},
    }
    with filelock.FileLock(base / ".lock"):
        numbers = [int(path.name) for path in base.iterdir() if path.name.isdecimal()]
        target = base / str(max(numbers, default=0) + 1)
        with staged(target) as draft, as_os_error():
            archive.write_out(str(draft), verbose=False)
            write_json(draft / "assets.extra" / "classes.json", {"classes": classes, "biases": biases})
            write_warmup(draft / "assets.extra" / "tf_serving_warmup_requests", requests)
    return target


def _archive(model: keras.Model, classes: list[str], box: Box, max_pixels: int) -> keras.export.ExportArchive:
    size = model.inputs[0].shape[1:3]
    wording = (Captions if "words" in model.output_names else ClassNames)(model, classes)

    # One graph of the network, which the three signatures call.
    @tf.function(input_signature=[tf.TensorSpec(x.shape, x.dtype) for x in model.inputs], autograph=False)
    def network(images: tf.Tensor, query: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = dict(zip(model.output_names, model([images, query]), strict=True))
        if box != WHOLE:
            outputs["cam_box"] = tf.tile(tf.constant([box], tf.float32), [tf.shape(images)[0], 1])
        return wording.labelled(outputs)

    def predicted(images: tf.Tensor) -> dict[str, tf.Tensor]:
        return network(images, wording.query(tf.fill(tf.shape(images)[:1], "")))

    def serving_default(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        return predicted(decode_batch(image_bytes, size, max_pixels))

    def explain_class(image_bytes: tf.Tensor, class_name: tf.Tensor) -> dict[str, tf.Tensor]:
        is_paired = tf.size(class_name) == tf.size(image_bytes)
        image_bytes, class_name = (
            require(is_paired, "give one class_name an image", x) for x in (image_bytes, class_name)
        )
        query = wording.query(within_limits(class_name))
        return network(decode_batch(image_bytes, size, max_pixels), query)

    def explain_pixels(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        return predicted(
            resize(within_pixels(tf.shape(pixels)[1:3], max_pixels, within_limits(pixels)), size)
        )

    files, labels = (tf.TensorSpec((None,), tf.string, name) for name in ("image_bytes", "class_name"))
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", serving_default, [files])
    archive.add_endpoint("explain_class", explain_class, [files, labels])
    archive.add_endpoint(
        "explain_pixels", explain_pixels, [tf.TensorSpec((None, None, None, 3), tf.uint8, "pixels")]
    )
    return archive
