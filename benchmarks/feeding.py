"""Trains small CNNs that are fed in many ways, and measures how well dcam finds out each one's way.

    python benchmarks/feeding.py --data=IMAGENETTE --work=DIR

IMAGENETTE holds train/ and val/. Its photos are first made wide, and a sixth each of them large and grainy,
or partly transparent. Keras' own operations are the reference. `--work` keeps the photos and the models.
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dcam.commands.script import Script

SIZE = 64
SCALINGS = {"none": (0, 1), "unit": (0, 255), "tf": (127.5, 127.5), "caffe": ((103.939, 116.779, 123.68), 1)}
SCALINGS["torch"] = ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))


def vary(source: Path, target: Path) -> None:
    rng = np.random.default_rng(0)
    for number, file in enumerate(sorted(source.glob("*/*/*"))):
        photo, name = Image.open(file).convert("RGB"), target / file.relative_to(source)
        name.parent.mkdir(parents=True, exist_ok=True)
        if number % 6 == 0:
            grainy = np.asarray(photo.resize((1400, 1000))) + rng.normal(0, 20, (1000, 1400, 1))
            Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(name.with_suffix(".jpg"), quality=90)
        elif number % 6 == 1:
            pixels = np.array(photo.resize((308, 220)).convert("RGBA"))
            pixels[:, :120, 3] = 0
            Image.fromarray(pixels).save(name.with_suffix(".png"))
        else:
            photo.resize((308, 220), Image.Resampling.NEAREST).save(name.with_suffix(".jpg"), quality=95)


def loaded(files: list[Path], crop: bool, antialias: bool) -> np.ndarray:
    import keras
    import tensorflow as tf

    photos = (tf.io.decode_image(file.read_bytes(), 3) for file in files)
    options = {"antialias": antialias, "crop_to_aspect_ratio": crop}
    return np.stack([keras.ops.image.resize(tf.cast(x, "float32"), (SIZE, SIZE), **options) for x in photos])


def trained(images: np.ndarray, labels: np.ndarray, kind: str, scaling: str) -> Any:
    import keras
    from keras import layers

    steps = [keras.Input((SIZE, SIZE, 3)), *([layers.Rescaling(1 / 255)] if kind == "inside" else [])]
    for filters in (16, 32, 64):
        norm = [layers.BatchNormalization(momentum=0.9)] if kind == "batch norm" else []
        steps += [layers.Conv2D(filters, 3, padding="same"), *norm, layers.ReLU(), layers.MaxPooling2D()]
    pool = layers.Flatten() if kind == "flatten" else layers.GlobalAveragePooling2D()
    model = keras.Sequential([*steps, pool, layers.Dense(64, "relu"), layers.Dense(10, "softmax")])
    is_large = scaling in ("none", "caffe") and kind in ("flatten", "pooled")
    model.compile(keras.optimizers.Adam(5e-4 if is_large else 2e-3), "sparse_categorical_crossentropy")
    model.fit(images, labels, epochs=8, verbose=0)
    return model


def main(data: str, work: str, seed: int) -> None:
    import functools

    import keras

    import dcam
    from dcam.io.progress import log

    log.setLevel("ERROR")
    root, rng = Path(work, "photos"), np.random.default_rng(seed)
    if not root.exists():
        vary(Path(data), root)
    files = {split: sorted(root.glob(f"{split}/*/*")) for split in ("train", "val")}
    names = sorted({file.parent.name for file in files["val"]})
    truth = {
        split: np.array([names.index(file.parent.name) for file in some]) for split, some in files.items()
    }
    pixels = functools.cache(lambda split, *how: loaded(files[split], *how))
    loose = Path(work, "loose")
    loose.mkdir(exist_ok=True)
    for file in files["val"][::33]:
        (loose / file.name).write_bytes(file.read_bytes())

    designs = [*itertools.product(("pooled", "flatten", "batch norm"), SCALINGS), *[("inside", "none")] * 3]
    print(f"{'Model':52}Keras   dcam  Parts found otherwise; and without labels")
    for number, (kind, scaling) in enumerate(designs):
        is_swapped, crop, antialias, is_shuffled = (bool(x) for x in rng.random(4) < 0.4)
        is_bgr, (centre, spread) = is_swapped != (scaling == "caffe"), map(np.float32, SCALINGS[scaling])
        order = rng.permutation(10) if is_shuffled else np.arange(10)
        fed = {x: (pixels(x, crop, antialias)[..., :: -1 if is_bgr else 1] - centre) / spread for x in files}
        if not (file := Path(work, f"{seed}-{number}.keras")).exists():
            keras.utils.set_random_seed(seed + number)
            trained(fed["train"], order[truth["train"]], kind, scaling).save(file)
        answers = keras.saving.load_model(file).predict(fed["val"], verbose=0).argmax(axis=1)
        own = {"scaling": scaling, "channel_order": "bgr" if is_bgr else "rgb", "crop": crop}
        own["antialias"] = antialias
        model = dcam.load(file, photos=root / "train")
        said = np.array(model.classes)[model.explain(files["val"]).probabilities.argmax(axis=1)]
        scores = np.mean(answers == order[truth["val"]]), np.mean(said == np.array(names)[truth["val"]])
        missed = [f"{name}={found}" for name in own if (found := getattr(model.feeding, name)) != own[name]]
        missed += [] if model.classes == [names[n] for n in np.argsort(order)] else ["classes"]
        try:
            found = dcam.load(file, photos=loose).feeding.scaling
            alone = "the right scaling" if found == scaling else f"WRONG: {found}"
        except dcam.DcamError:
            alone = "asks"
        flags = {"bgr": is_bgr, "crop": crop, "antialias": antialias, "shuffled": is_shuffled}
        title = " ".join([kind, scaling, *(name for name, is_set in flags.items() if is_set)])
        print(f"{title:52}{scores[0]:.3f}  {scores[1]:.3f}  {', '.join(missed) or '-'}; {alone}", flush=True)


if __name__ == "__main__":
    script = Script(__doc__, None)
    script.flag("data", str, "ImageNette's folder.", required=True)
    script.flag("work", str, "A folder for the varied photos and the models.", required=True)
    script.flag("seed", int, "Of the models and their feedings.", 0)
    script.run(main)
