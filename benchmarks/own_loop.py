"""Compares `dcam.Debiaser` with the same fit on blur as plain augmentation, in PCC and in the time of a step.

    python benchmarks/own_loop.py --data=IMAGENETTE --model=mine.keras

The model takes RGB in 0-1, and was trained on IMAGENETTE/train with `image_dataset_from_directory`.
"""

import time
from pathlib import Path

import numpy as np

from dcam.commands.script import Script


def main(data: Path, model: Path, epochs: int) -> None:
    import keras
    import tensorflow as tf

    import dcam
    from dcam.metrics import pcc

    original = keras.saving.load_model(model)
    train, test = (
        keras.utils.image_dataset_from_directory(
            data / name, image_size=original.input_shape[1:3], seed=0
        ).cache()
        for name in ("train", "val")
    )
    images, labels = map(np.concatenate, zip(*test, strict=True))
    blurred, clean = dcam.degrade(images, "blur", 32) / 255, dcam.grad_cam(original, images / 255, labels)

    def report(name: str, trained: keras.Model, seconds: float = np.nan) -> None:
        match = pcc(dcam.grad_cam(trained, blurred, labels), clean).mean()
        accuracy = np.mean(trained.predict(blurred, verbose=0).argmax(axis=1) == labels)
        print(f"{name:14}PCC {match:.3f}, accuracy {accuracy:.3f} at σ = 32; {seconds:.1f} s an epoch")

    report("Original", original)
    augmented = train.map(lambda x, y: (dcam.degrade(x, "blur", tf.random.uniform(tf.shape(y), 0, 32)), y))
    for name, batches, wrap in (
        ("Augmentation", augmented, lambda own: own),
        ("Debiaser", train, dcam.Debiaser),
    ):
        keras.utils.set_random_seed(0)
        fitted, ends = wrap(own := keras.saving.load_model(model)), list[float]()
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
    script.flag("model", Path, "A small CNN.", required=True)
    script.flag("epochs", int, "Of each fit.", 4, lower_bound=2)
    script.run(main)
