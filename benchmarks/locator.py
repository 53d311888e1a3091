"""Trains a small regression model that finds the creature in the built-in scenes, and writes other scenes.

    python benchmarks/locator.py --out=DIR
    dcam train --model=DIR/locator.keras --data=DIR/scenes --classes=x,y --out=DIR/debiased

Its two values are the creature's centre, in per cent of the picture's width and height.
"""

from pathlib import Path

from dcam.commands.script import Script

_SIDE, _TAUGHT, _WRITTEN = 96, 2000, 1200
_LAYERS = ((16, 2), (32, 2), (32, 1), (48, 2), (48, 1), (48, 2), (48, 1))


def main(out: Path) -> None:
    import keras
    import numpy as np
    import tensorflow as tf
    from keras import layers
    from PIL import Image

    from dcam.data import scenes

    (out / "scenes").mkdir(parents=True)
    images, places = [], []
    for number in range(_TAUGHT + _WRITTEN):
        picture, mask = scenes.draw(number % len(scenes.CLASSES), np.random.default_rng([1, number]))
        images.append(tf.image.resize(picture, (_SIDE, _SIDE)))
        places.append(100 * np.argwhere(mask).mean(axis=0)[::-1] / scenes.SIZE)
        if number >= _TAUGHT:
            Image.fromarray(picture).save(out / f"scenes/{number}.png", compress_level=1)
    images, places = np.array(images), np.array(places)

    keras.utils.set_random_seed(0)
    body = [layers.Conv2D(width, 3, stride, "same", activation="relu") for width, stride in _LAYERS]
    head = [layers.Flatten(), layers.Dense(2), layers.Rescaling(25, 50)]
    model = keras.Sequential([keras.Input((_SIDE, _SIDE, 3)), layers.Rescaling(1 / 64, -2), *body, *head])
    model.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(2e-3, 12 * _TAUGHT // 32)), "mae"
    )
    model.fit(images[:_TAUGHT], places[:_TAUGHT], epochs=12, verbose=0)
    error = model.evaluate(images[_TAUGHT:], places[_TAUGHT:], verbose=0)
    print(
        f"On the other scenes it is off by {error:.2f}, and the centre by {np.abs(places - 50).mean():.2f}."
    )
    model.save(out / "locator.keras")


if __name__ == "__main__":
    script = Script(__doc__, None)
    script.flag("out", Path, "A new folder.", required=True)
    script.run(main)
