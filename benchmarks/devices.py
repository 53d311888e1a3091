"""Compares a debiased model's LiteRT file with the user's own model converted, and times the viewer.

    python benchmarks/devices.py --model=DIR [--own=FILE.keras] [PHOTO_OR_FOLDER...]

The contenders take turns, and a ratio is the median over those rounds. With photos, it also compares each
format and type of weights with `explain`, on those photos clean and degraded.
"""

import functools
import itertools
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from explain import seconds_in_turns

from dcam.commands.script import Script

if TYPE_CHECKING:
    from dcam import DebiasedModel


def time_litert(model: "DebiasedModel", own: Path, scratch: Path, rounds: int) -> None:
    import numpy as np
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter

    from dcam.export.litert import converted
    from dcam.graph.keras_files import load_keras

    mine, shape = load_keras(own), (1, *model.resized([]).shape[1:])
    files = {
        "own": converted(
            tf.function(lambda image: mine(image, training=False), [tf.TensorSpec(shape, name="image")])
        ),
        "Label and map": model.export(scratch / "map", format="litert").read_bytes(),
    }
    if "bias_level" in model.keras_model.output_names:
        whole = model.export(scratch / "level", format="litert", level_head=True)
        files["With the level head"] = whole.read_bytes()
    image = np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)
    runners = {
        name: Interpreter(model_content=file, num_threads=1).get_signature_runner()
        for name, file in files.items()
    }
    times = seconds_in_turns(
        {name: functools.partial(run, image=image) for name, run in runners.items()}, rounds
    )
    base, size = times.pop("own"), len(files["own"])
    print(f"Your own model in LiteRT: {size / 1e6:.2f} MB, {1000 * np.median(base):.1f} ms on one thread")
    for name, seconds in times.items():
        ratio = np.median(np.divide(seconds, base))
        print(f"| {name} | {len(files[name]) / size:.2f} of the size | {ratio:.2f} of the time |")


def time_viewer(model: "DebiasedModel", rounds: int) -> None:
    import numpy as np
    import tensorflow as tf

    from dcam.api.comparison import Comparison
    from dcam.commands.viewer import Viewer

    viewer = Viewer(comparison := Comparison(model), [])
    passes = [tf.function(each.classifier) for each in comparison.models.values()]
    image, fault = tf.random.uniform((1, *model.resized([]).shape[1:]), 0, 255), viewer.first_fault
    calls = {
        "forward": lambda: [run(image).numpy() for run in passes],
        "move": lambda: viewer.answer(0, -1, fault, comparison.faults[fault].strongest),
    }
    forward, move = seconds_in_turns(calls, rounds).values()
    ratio = np.median(np.divide(move, forward))
    print(
        f"A move of the slider: {1000 * np.median(move):.0f} ms, {ratio:.2f} times the models' forward passes"
    )


def compare_answers(model: "DebiasedModel", paths: list[Path], scratch: Path) -> None:
    import numpy as np

    from dcam import metrics
    from dcam.biases import simulated
    from dcam.data.named_photos import named_photos, readable
    from dcam.export.device_file import WEIGHT_TYPES
    from dcam.export.formats import FORMATS

    bias = simulated((model.biases or ["blur"])[0])
    photos = (photo for _, photo in readable(named_photos(paths), True, "Reading"))
    images = model.resized([bias.apply(photo, level) for photo in photos for level in (0, bias.strongest)])
    ours = model.explain(images)
    print("| Format | Weights | MB | Same label | Largest gap: probability | map | Mean PCC |")
    for name, weight_type in itertools.product(("litert", "onnx"), WEIGHT_TYPES):
        file = model.export(scratch / (name + weight_type), format=name, weight_type=weight_type)
        answers = list(map(FORMATS[name]().runner(file.read_bytes()), images[:, None]))
        probabilities, cams = (
            np.concatenate([each[key] for each in answers]) for key in ("probabilities", "cam")
        )
        same = np.mean(probabilities.argmax(axis=1) == ours.probabilities.argmax(axis=1))
        gaps = " | ".join(
            f"{np.abs(gap).max():.0e}" for gap in (probabilities - ours.probabilities, cams - ours.cams)
        )
        pcc = metrics.pcc(cams, ours.cams).mean()
        print(
            f"| {name} | {weight_type} | {file.stat().st_size / 1e6:.2f} | {same:.3f} | {gaps} | {pcc:.3f} |",
            flush=True,
        )


def main() -> None:
    script = Script(__doc__, None)
    script.flag("model", str, "The --out of `dcam train`.", required=True)
    script.flag("own", str, "The Keras file that it was trained from.")
    script.flag("rounds", int, "Rounds of timing.", 200, lower_bound=1)

    def measure(model: str, rounds: int, own: str | None = None) -> None:
        import dcam

        loaded = dcam.load(model)
        with tempfile.TemporaryDirectory() as scratch:
            if own:
                time_litert(loaded, Path(own), Path(scratch), rounds)
            time_viewer(loaded, rounds)
            if script.arguments:
                compare_answers(loaded, list(map(Path, script.arguments)), Path(scratch))

    script.run(measure, takes_arguments=True)


if __name__ == "__main__":
    main()
