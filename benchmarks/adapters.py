"""Times the deep recipe's front end and adapters against the model that they are added to.

    python benchmarks/adapters.py [--backbone=resnet18]

The contenders take turns, and a ratio is the median over those rounds. Untrained adapters cost the same.
"""

from explain import seconds_in_turns

from dcam.commands.script import Script


def measure(backbone: str, rounds: int) -> None:
    import numpy as np
    import tensorflow as tf

    from dcam.models.imagenet_model import imagenet_network
    from dcam.recipes.deep import DeepSettings
    from dcam.recipes.deep.recipe import DeepRecipe
    from dcam.registries import BACKBONES

    network = imagenet_network(BACKBONES[backbone], BACKBONES[backbone].starting_weights("none"))
    student = DeepRecipe(DeepSettings()).student(network, (0, 1)).network
    plain, adapted = (tf.function(each.classifier()) for each in (network, student))
    mapped, whole = (tf.function(student.assemble(with_level)) for with_level in (False, True))
    print(f"Weights: {student.classifier().count_params() / network.classifier().count_params():.3f} times")
    print("| Batch | Original, ms | Label | Label and map | Label, map and level |\n|---|---|---|---|---|")
    for size, count in ((1, 15 * rounds), (32, rounds)):
        images = tf.random.uniform((size, *network.image_size, 3), 0, 255)
        both = [images, tf.zeros((size, network.class_count))]
        calls = {
            "plain": (plain, images),
            "label": (adapted, images),
            "map": (mapped, both),
            "all": (whole, both),
        }
        times = seconds_in_turns({name: lambda f=f, x=x: f(x) for name, (f, x) in calls.items()}, count)
        base = times.pop("plain")
        ratios = " | ".join(f"{np.median(np.divide(each, base)):.2f}" for each in times.values())
        print(f"| {size} | {1000 * np.median(base):.0f} | {ratios} |", flush=True)


def main() -> None:
    script = Script(__doc__, None)
    script.flag("backbone", str, "The model.", "resnet18")
    script.flag("rounds", int, "Rounds at batch 32; batch 1 gets 15 times as many.", 10, lower_bound=1)
    script.run(measure)


if __name__ == "__main__":
    main()
