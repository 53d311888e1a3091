"""Compares `dcam.Debiaser` with the same fit on blur as plain augmentation, in PCC and in the time of a step.

    python benchmarks/own_loop.py --data=IMAGENETTE

It first trains a small CNN from scratch, at 96 px and on RGB in 0-1.
"""

import copy
import time
from pathlib import Path

import numpy as np

from dcam.commands.script import Script


def main(data: Path, epochs: int) -> None:
    import keras
    import tensorflow as tf

    import dcam
    from dcam.metrics import pcc

    train, test = (
        keras.utils.image_dataset_from_directory(data / name, image_size=(96, 96), seed=0).cache()
        for name in ("train", "val")
    )
    keras.utils.set_random_seed(0)
    layers = [keras.Input((96, 96, 3))]
    for width in (16, 32, 64):
        layers += [keras.layers.Conv2D(width, 3, 1, "same", activation="relu"), keras.layers.MaxPooling2D()]
    layers += [keras.layers.Conv2D(64, 3, stride, "same", activation="relu") for stride in (2, 1)]
    original = keras.Sequential(
        [*layers, keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(10, "softmax")]
    )
    original.compile(keras.optimizers.Adam(2e-3), "sparse_categorical_crossentropy")
    original.fit(train.map(lambda x, y: (x / 255, y)), epochs=9, verbose=0)
    images, labels = map(np.concatenate, zip(*test, strict=True))
    blurred, clean = dcam.degrade(images, "blur", 32) / 255, dcam.grad_cam(original, images / 255, labels)

    def report(name: str, trained: keras.Model, seconds: float = np.nan) -> None:
        match = pcc(dcam.grad_cam(trained, blurred, labels), clean).mean()
        right, on_clean = (
            np.mean(trained.predict(x, verbose=0).argmax(axis=1) == labels) for x in (blurred, images / 255)
        )
        print(
            f"{name:14}PCC {match:.3f}, accuracy {right:.3f} ({on_clean:.3f} clean); {seconds:.1f} s an epoch"
        )

    report("Original", original)
    augmented = train.map(lambda x, y: (dcam.degrade(x, "blur", tf.random.uniform(tf.shape(y), 0, 32)), y))
    for name, batches, wrap in (
        ("Augmentation", augmented, lambda own: own),
        ("Debiaser", train, dcam.Debiaser),
    ):
        keras.utils.set_random_seed(0)
        fitted, ends = wrap(own := copy.deepcopy(original)), list[float]()
        fitted.compile(keras.optimizers.Adam(1e-3), "sparse_categorical_crossentropy")
        clock = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda *_, ends=ends: ends.append(time.perf_counter())
        )
        fitted.fit(
            batches.map(lambda x, y: (x / 255, y)).prefetch(2), epochs=epochs, callbacks=[clock], verbose=0
        )
        report(name, own, float(np.median(np.diff(ends))))


if __name__ == "__main__":
    script = Script(__doc__, None)
    script.flag("data", Path, "ImageNette's folder.", required=True)
    script.flag("epochs", int, "Of each fit.", 4, lower_bound=2)
    script.run(main)
