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
from dcam.serving.decoding import decode_batch, require, within_limits, within_pixels
from dcam.serving.warmup import write_warmup
from dcam.storage import staged, write_json


def export(
    model: keras.Model, classes: list[str], biases: list[str], base: Path, max_megapixels: float
) -> Path:
    """Writes the next version under `base`. The server takes only numbered folders, never a draft."""
    if not 0 < max_megapixels <= 500:
        raise DcamError(f"max_megapixels must be above 0 and at most 500; received {max_megapixels}")
    if (base / "saved_model.pb").exists() or base.is_file():
        raise DcamError(f"{base}: expected the folder that holds the numbered versions")
    if not all(np.isfinite(variable.numpy()).all() for variable in model.weights):
        raise DcamError("the model has weights that are not finite, so it would serve NaN")
    archive = _archive(model, classes, round(max_megapixels * 1e6))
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


def _archive(model: keras.Model, classes: list[str], max_pixels: int) -> keras.export.ExportArchive:
    size, names = model.inputs[0].shape[1:3], [os.fsencode(name) for name in classes]

    # One graph of the network, which the three signatures call.
    @tf.function(input_signature=[tf.TensorSpec(spec.shape) for spec in model.inputs], autograph=False)
    def network(images: tf.Tensor, one_hot: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = dict(zip(("probabilities", "cam", "bias_level"), model([images, one_hot]), strict=False))
        return {**outputs, "label": tf.gather(names, tf.argmax(outputs["probabilities"], axis=1))}

    def predicted(images: tf.Tensor) -> dict[str, tf.Tensor]:
        return network(images, tf.zeros((tf.shape(images)[0], len(names))))

    def serving_default(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        return predicted(decode_batch(image_bytes, size, max_pixels))

    def explain_class(image_bytes: tf.Tensor, class_name: tf.Tensor) -> dict[str, tf.Tensor]:
        matches = class_name[:, None] == tf.constant(names)
        known = tf.reduce_all(tf.reduce_any(matches, axis=1) | (class_name == ""))
        image_bytes = require(known, "class_name is not a class of this model", image_bytes)
        image_bytes = require(
            tf.size(class_name) == tf.size(image_bytes), "give one class_name an image", image_bytes
        )
        return network(decode_batch(image_bytes, size, max_pixels), tf.cast(matches, tf.float32))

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
