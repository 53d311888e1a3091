"""Times a whole ROAD evaluation of ResNet50 at 224 pixels, with a linear fill against a fixed one."""

import statistics
import time

from dcam.commands.script import Script


def measure(photos: int, rounds: int) -> None:
    import keras
    import numpy as np

    from dcam.data import scenes
    from dcam.road.removal_curves import verdicts
    from dcam.road.scaled_classifier import ScaledClassifier

    rng = np.random.default_rng(0)
    images = np.float32([scenes.draw(number % 5, rng)[0] for number in range(photos)])
    scaled_model, labels = (
        ScaledClassifier(keras.applications.ResNet50(weights=None), images, "none"),
        np.zeros(photos, int),
    )

    def seconds(imputer: str, fractions: tuple[float, ...] = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)) -> float:
        """The three controls are the maps: one scattered, and two shaped like CAMs."""
        start = time.perf_counter()
        verdicts(scaled_model, images, labels, {}, fractions, imputer, 0)
        return time.perf_counter() - start

    seconds("linear", (0, 0.5))
    ratios = [seconds("linear") / seconds("fixed") for _ in range(rounds)]
    print(f"Linear against fixed: {statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    script = Script(__doc__, None)
    script.flag("photos", int, "How many scenes.", 4, lower_bound=2)
    script.flag("rounds", int, "The figure is the median of this many ratios.", 3, lower_bound=1)
    script.run(measure, trains=True)
