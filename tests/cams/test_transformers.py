import json

import keras
import numpy as np
import pytest
from keras import layers, ops

import dcam
from dcam.data.feeding import Feeding
from dcam.graph.blocks import block_ends
from dcam.graph.graph import Graph
from dcam.models import own_model
from dcam.recipes.full import FullSettings
from dcam.recipes.full.recipe import FullRecipe
from tests.models.parts import CLASSES, IMAGES, Group, chain, model_of, oracle, same, unchanged_copy
from tests.support import exhaustive, read_csv, request, serve

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Patches(layers.Layer):
    def call(self, x):
        patches = ops.image.extract_patches(x, 8)
        return ops.reshape(patches, (ops.shape(x)[0], 16, 192))


def by_hand(x):
    return ops.reshape(ops.transpose(ops.reshape(x, (-1, 4, 8, 4, 8, 3)), (0, 1, 3, 2, 4, 5)), (-1, 16, 192))


def block(name):
    attention, norms = layers.MultiHeadAttention(2, 4), [layers.LayerNormalization() for _ in range(2)]
    first, second, add = layers.Dense(16, "gelu"), layers.Dense(8), layers.Add(name=name)

    def run(x, normalised=None):
        y = norms[0](x) if normalised is None else normalised
        x = x + attention(y, y)
        return add([x, second(first(norms[1](x)))])

    run.norm = norms[0]
    return run


def taped(front, back, upright, images=IMAGES):
    """Under a class token, the map is of the last block's first normalisation."""
    if not hasattr(last := back[0], "norm"):
        return oracle(front, back, upright, images)
    tokens = chain(*front)(images)
    return oracle([*front, last.norm], [lambda y: last(tokens, y), *back[1:]], upright, images)


def transformer(cut=None, others=(0, 0), rows=4):
    """The layers up to the last tokens that the head reads, the rest, and how those become a grid."""
    keras.utils.set_random_seed(0)
    stem = [cut, layers.Dense(8)] if cut else [layers.Conv2D(8, 8, 8), layers.Reshape((rows * 4, 8))]
    learned = layers.EinsumDense(
        "ntc,c->ntc", (rows * 4 + sum(others), 8), bias_axes="tc", bias_initializer="normal"
    )
    front = [layers.Rescaling(1 / 127.5, -1), *stem, layers.ZeroPadding1D(others), learned, block("first")]
    if others[0]:
        back = [block("last"), layers.LayerNormalization(), lambda x: x[:, 0]]
    else:
        front, back = [*front, block("last")], [layers.GlobalAveragePooling1D()]
    return (
        front,
        [*back, layers.Dense(3, "softmax")],
        lambda a: a[:, others[0] :][:, : rows * 4].reshape(4, rows, 4, 8),
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cut": Patches()},
        {"cut": by_hand},
        {"others": (1, 0)},
        {"others": (5, 0)},
        {"others": (1, 4), "rows": 3},
    ],
)
@pytest.mark.slow
def test_tokens_become_the_grid(options):
    (front, back, upright), images = transformer(**options), IMAGES[:, : 8 * options.get("rows", 4)]
    model = model_of(layers.RandomZoom(0.2), *front, *back, shape=images.shape[1:])
    same(dcam.grad_cam(model, images, CLASSES), taped(front, back, upright, images))


def test_a_whole_embedding_in_one_custom_layer():
    front, back, upright = transformer(Patches(), (1, 0))
    model = model_of(Group(front[:-1]), front[-1], *back)
    same(dcam.grad_cam(model, IMAGES, CLASSES), taped(front, back, upright))


def test_patches_that_the_head_does_not_read_have_no_map():
    front, back, _ = transformer(others=(1, 0))
    with pytest.raises(dcam.DcamError, match="only the class token is read"):
        dcam.grad_cam(model_of(*front, *back), IMAGES, layer="last")


def test_the_full_recipe_counts_dense_layers():
    front, back, _ = transformer()
    classifier = own_model.inspect(model_of(*front, *back), None)
    network = own_model.network_from(classifier, "softmax", Feeding(), None, None, "gradcam")[0]
    assert network.multiplications == 16 * (192 * 8 + 2 * (4 * 8 * 8 + 2 * 16 * 8 + 2 * 8 * 16))
    recipe = FullRecipe(FullSettings(learning_rate=1e-3))
    tail = Graph.of((student := recipe.student(network, None)).network.tail)
    assert len(block_ends(tail)) == 5  # The patches, and each block's attention and dense layers.
    optimizer = recipe.optimizer(student)
    kernel = next(
        step.kernels[0] for step in tail.steps if isinstance(step.operation, layers.MultiHeadAttention)
    )
    before = kernel.numpy()
    optimizer.apply([keras.random.normal(kernel.shape)], [kernel])
    assert np.linalg.norm(kernel - before) / np.linalg.norm(before) == pytest.approx(5e-3, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["paper", *exhaustive("deep")])
def test_a_transformer_is_trained_ranked_and_served(recipe, cli, photos, tmp_path):
    front, back, upright = transformer(others=(1, 0))
    model = unchanged_copy(model_of(*front, *back), photos, recipe=recipe, levels=[100], out=tmp_path / "run")
    if recipe == "deep":  # These images are noise, for which the gate may open.
        model.keras_model.get_layer("tail").get_layer("front_gate").bias.assign([-1e6])
    same(model.explain(IMAGES, CLASSES).cams, taped(front, back, upright))
    epoch = json.loads(next(tmp_path.glob("run/history/seed0/*")).read_text())["epochs"][0]
    assert (epoch.get("train_features", 0) > 0) == (recipe == "deep")
    same(dcam.grad_cam(model, IMAGES, CLASSES), taped(front, back, upright))
    if recipe == "deep":
        same(unchanged_copy(model, photos).explain(IMAGES, CLASSES).cams, taped(front, back, upright))
    flags = [f"--data={photos}", "--preset=smoke", "--methods=gradcam,ig,ablationcam"]
    cli("road", f"--model={tmp_path}/run", f"--out={tmp_path}/road", *flags)
    assert "ablationcam" in {row["method"] for row in read_csv(tmp_path / "road/scores.csv")}
    file = photos / "red/00.png"
    answer = serve(model.export(tmp_path / "served"), {"one": request([file.read_bytes()])})["one"]
    same(answer["cam"]["value"], model.explain([dcam.read_image(file)]).cams)
