"""Times label, map and level against a plain forward pass and tf-keras-vis, and compares the maps.

    make bench-explain

The model is ResNet50 at 224 pixels with ten classes and random weights. The contenders take turns, so that a
change in the machine's load reaches all alike. A ratio is the median over those rounds.
"""

import time
from collections.abc import Callable
from typing import Any

from dcam.commands.script import Script

_PLAIN, _PEER = "plain compiled forward pass", "tf-keras-vis, the map alone"


def seconds_in_turns(contenders: dict[str, Callable[[], Any]], rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in contenders}
    names = list(contenders)
    for turn in range(-1, rounds):  # The first round compiles.
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            start = time.perf_counter()
            contenders[name]()
            times[name].append(time.perf_counter() - start)
    return {name: values[1:] for name, values in times.items()}


def measure(rounds: int) -> None:
    import keras
    import numpy as np
    import tensorflow as tf
    from tf_keras_vis.gradcam import Gradcam
    from tf_keras_vis.gradcam_plus_plus import GradcamPlusPlus
    from tf_keras_vis.layercam import Layercam
    from tf_keras_vis.utils.scores import CategoricalScore

    import dcam
    from dcam.data.feeding import Feeding
    from dcam.models import own_model
    from dcam.models.heads import pooled_head
    from dcam.models.network import Network

    keras.utils.set_random_seed(0)
    model = keras.applications.ResNet50(weights=None, classes=10, classifier_activation=None)
    taped = own_model.network_from(
        own_model.inspect(model, None), "softmax", Feeding(), None, None, "gradcam"
    )[0]
    closed = Network(taped.trunk, taped.tail, pooled_head((7, 7, 2048), 10, True), "softmax")
    compiled = {}
    for name, network in (
        ("label, map and level: built-in head", closed),
        ("the same: your own head", taped),
    ):
        network.add_level_head((0, 32))
        compiled[name] = tf.function(network.assemble(with_level=True))
    forward, peer = tf.function(lambda x: tf.nn.softmax(model(x))), Gradcam(model, clone=False)
    images = np.random.default_rng(0).uniform(-1, 1, (32, 224, 224, 3)).astype(np.float32)

    def contenders(batch: np.ndarray) -> dict[str, Callable[[], Any]]:
        no_class, score = np.zeros((len(batch), 10), np.float32), CategoricalScore([0] * len(batch))
        return {
            _PLAIN: lambda: forward(batch).numpy(),
            **{name: lambda f=f: [x.numpy() for x in f([batch, no_class])] for name, f in compiled.items()},  # type: ignore[misc]
            "dcam.grad_cam": lambda: dcam.grad_cam(model, batch, 0),
            _PEER: lambda: peer(score, batch, expand_cam=False),
        }

    print("| Batch | What | ms | Ratio |\n|---|---|---|---|")
    for size, count in ((1, 5 * rounds), (32, rounds)):
        ours = contenders(images[:size])
        peers = {_PLAIN: ours[_PLAIN], _PEER: ours.pop(_PEER)}
        # The peer is many times slower, so a few rounds tell. Ours differ by less than one round's noise.
        for group, turns in ((ours, count), (peers, max(1, count // 7))):
            times = seconds_in_turns(group, turns)
            for name in list(group)[group is peers :]:
                ratio = np.median(np.divide(times[name], times[_PLAIN]))
                print(f"| {size} | {name} | {1000 * np.median(times[name]):.0f} | {ratio:.3f} |", flush=True)

    print("\n| Method | Layer | Largest difference from tf-keras-vis | Lowest PCC |\n|---|---|---|---|")
    classes = [0, 3, 5, 9]
    for method, explainer in (("gradcam", Gradcam), ("layercam", Layercam), ("gradcam++", GradcamPlusPlus)):
        for layer in ("conv5_block3_out", "conv4_block6_out"):
            theirs = explainer(model, clone=False)(
                CategoricalScore(classes),
                images[:4],
                penultimate_layer=layer,
                seek_penultimate_conv_layer=False,
                expand_cam=False,
                normalize_cam=False,
            )
            theirs = np.asarray(theirs) / np.maximum(np.max(theirs, axis=(1, 2), keepdims=True), 1e-30)
            ours = dcam.grad_cam(model, images[:4], classes, layer, "logit", method=method)
            pccs = [
                np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(ours, theirs, strict=True) if b.any()
            ]
            print(
                f"| {method} | {layer} | {np.abs(ours - theirs).max():.1e} | {min(pccs):.4f} of {len(pccs)} |"
            )


def main() -> None:
    script = Script(__doc__, None)
    script.flag("rounds", int, "Rounds at batch 32; batch 1 gets five times as many.", 20, lower_bound=1)
    script.run(measure)


if __name__ == "__main__":
    main()
