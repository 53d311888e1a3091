"""Models whose head, branches or surroundings could make a plausible map a wrong one."""

import json

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import dcam
from tests.models.parts import (
    CLASSES,
    IMAGES,
    Group,
    body,
    chain,
    head,
    model_of,
    oracle,
    same,
    unchanged_copy,
)
from tests.support import value

pytestmark = [pytest.mark.filterwarnings("error::UserWarning:dcam"), pytest.mark.usefixtures("seeded")]


def _unlikely(kind, *arguments):
    return kind(1, *arguments, activation="sigmoid", bias_initializer=keras.initializers.Constant(-3))


@pytest.mark.parametrize(
    "back",
    [
        lambda: [_unlikely(layers.Conv2D, 1), layers.GlobalAveragePooling2D()],
        lambda: [layers.GlobalAveragePooling2D(), Group([_unlikely(layers.Dense)])],
        lambda: [layers.GlobalAveragePooling2D(), _unlikely(layers.Dense), lambda p: 0.9 * p + 0.05],
    ],
)
def test_a_sigmoid_that_is_not_the_last_step(back):
    front, back = body(), back()
    model = model_of(*front, *back)
    expected = oracle(front, [*back, lambda p: 1 - p], classes=np.zeros(4, int))
    same(dcam.grad_cam(model, IMAGES, layer=front[-1]), expected)


def test_such_a_model_keeps_its_probabilities_when_it_is_debiased(photos, tmp_path):
    model = model_of(*body(), _unlikely(layers.Conv2D, 1), layers.GlobalAveragePooling2D())
    rows = [f"{path},{path.parent.name == 'red'}" for path in sorted(photos.glob("*/*"))]
    (tmp_path / "two.csv").write_text("\n".join(["file,label", *rows]))
    copy = unchanged_copy(model, tmp_path / "two.csv")
    same(copy.explain(IMAGES).probabilities[:, 1:], model(IMAGES), atol=1e-5)
    same(dcam.grad_cam(copy, IMAGES, 1), dcam.grad_cam(model, IMAGES, 1))


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_the_compiled_loss_tells_the_task_of_a_sigmoid_head(suffix, cli, teacher, photos, tmp_path):
    *front, last = keras.saving.load_model(teacher).layers
    model = model_of(*front, layers.Dense(3, "sigmoid"))
    model.layers[-1].set_weights([last.kernel / 4, last.bias / 4 + 4])  # Every class is now above one half.
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy())
    model.save(file := tmp_path / f"mine.{suffix}")
    cli("evaluate", f"--model={file}", f"--data={photos}", f"--out={tmp_path}/out", "--levels=2")
    assert value(tmp_path / "out", "regular", 0, "accuracy") > 0.95


def test_logits_under_a_binary_loss_are_not_rivals():
    front, back = body(), head(3, None)
    (model := model_of(*front, *back)).compile(loss=keras.losses.BinaryCrossentropy(from_logits=True))
    same(dcam.grad_cam(model, IMAGES, CLASSES), oracle(front, [*back, tf.sigmoid]))


def test_branches(photos):
    left, right = (
        keras.Sequential([keras.Input((32, 32, 3)), *body()[:2], layers.Conv2D(6, 3, 2, "same", name="top")])
        for _ in "lr"
    )
    pool, dense = head()
    model = model_of(lambda x: layers.Concatenate()([pool(left(x)), pool(right(x))]), dense)
    expected = oracle([right], [lambda a: dense(tf.concat([pool(left(IMAGES)), pool(a)], 1))])
    dcam.grad_cam(model, IMAGES, CLASSES, left.get_layer("top"))
    same(dcam.grad_cam(model, IMAGES, CLASSES, right.get_layer("top")), expected)
    with pytest.warns(UserWarning, match="only part of the evidence"):
        dcam.grad_cam(model, IMAGES)
    with pytest.warns(UserWarning), pytest.raises(dcam.DcamError, match=r"ensemble.*no other layer will do$"):
        unchanged_copy(model, photos)


def test_an_overridden_call_is_followed_and_anything_else_is_refused():
    class Inverting(keras.Sequential):
        def call(self, x, training):
            return super().call(255 - x, training=training)

    class Wrapping(keras.Sequential):
        def __call__(self, x, **options):
            return super().__call__(255 - x, **options)

    front, back = body(), head()
    inverting, wrapping = (kind([keras.Input((32, 32, 3)), *front, *back]) for kind in (Inverting, Wrapping))
    same(dcam.grad_cam(inverting, IMAGES, CLASSES), oracle(front, back, images=255 - IMAGES))
    with pytest.raises(dcam.DcamError, match="does not answer as its layers do"):
        dcam.grad_cam(wrapping, IMAGES)


def test_a_copy_that_answers_otherwise_is_refused(photos):
    @keras.saving.register_keras_serializable("tests")
    class Forgetful(layers.Layer):
        factor = 1

        def call(self, x):
            return x * self.factor

    (layer := Forgetful(name="gain")).factor = 3
    with pytest.raises(dcam.DcamError, match="copy of layer 'gain' does not answer"):
        unchanged_copy(model_of(*body(), layer, *head()), photos)


def test_guided_backprop_reaches_into_custom_layers():
    (rescale, *convolutions), back = body(), head()
    plain, grouped = (model_of(rescale, *steps, *back) for steps in (convolutions, [Group(convolutions)]))
    ours, theirs = (dcam.road.attribute(model, IMAGES, CLASSES, method="gb") for model in (grouped, plain))
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


def test_a_layer_behind_stop_gradient_is_refused():
    front = body()
    with pytest.raises(dcam.DcamError, match="no gradient reaches it"):
        dcam.grad_cam(model_of(*front, ops.stop_gradient, *head()), IMAGES, layer=front[-1])


def test_an_int8_model_is_explained_and_debiased(photos):
    front, back = body(), head()
    model, expected = model_of(*front, *back), oracle(front, back)
    model.quantize("int8")
    same(dcam.grad_cam(model, IMAGES, CLASSES), expected, atol=0.05)
    same(unchanged_copy(model, photos).explain(IMAGES, CLASSES).cams, expected, atol=0.05)


@pytest.mark.parametrize("as_dict", [False, True])
def test_an_extra_input(as_dict):
    front, (pool, dense), extra = body(), head(), np.arange(8, dtype="float32").reshape(4, 2)
    inputs = {"size": keras.Input((2,), name="size"), "photo": keras.Input((32, 32, 3), name="photo")}
    scores = dense(layers.Concatenate()([chain(*front, pool)(inputs["photo"]), ops.tanh(inputs["size"])]))
    model, arrays = (
        keras.Model(inputs if as_dict else list(inputs.values()), scores),
        {"size": extra, "photo": IMAGES},
    )
    expected = oracle(front, [lambda a: dense(tf.concat([pool(a), np.tanh(extra)], 1))])
    same(dcam.grad_cam(model, arrays if as_dict else [extra, IMAGES], CLASSES), expected)
    assert dcam.grad_cam(model, arrays, method="scorecam").shape == (4, 8, 8)
    with pytest.raises(dcam.DcamError, match="2 inputs"):
        dcam.grad_cam(model, IMAGES)


def test_several_outputs(photos):
    front, kind, colour, image = body(), head(), head(), keras.Input((32, 32, 3))
    features = chain(*front)(image)
    outputs = {"kind": chain(*kind)(features), "box": chain(*head(4, "sigmoid"))(features)}
    same(dcam.grad_cam(keras.Model(image, outputs), IMAGES, CLASSES), oracle(front, kind))
    model = keras.Model(image, outputs | {"colour": chain(*colour)(features)})
    with pytest.raises(dcam.DcamError, match="several outputs"):
        dcam.grad_cam(model, IMAGES)
    same(dcam.grad_cam(model, IMAGES, CLASSES, output="colour"), oracle(front, colour))
    same(unchanged_copy(model, photos, output="kind").explain(IMAGES, CLASSES).cams, oracle(front, kind))


@pytest.mark.slow
def test_a_debiased_model_is_taken_wherever_a_model_is(trained, photos):
    model = dcam.load(trained)
    own = model.explain(IMAGES, CLASSES)
    same(dcam.grad_cam(model, IMAGES, CLASSES), own.cams)
    assert dcam.road.attribute(model, IMAGES, steps=2).shape == (4, 32, 32)
    table = dcam.road.curves(model, IMAGES, CLASSES, own.cams, fractions=[0.5]).table
    whole = table.query("fraction == 0 and metric == 'probability'")["value"]
    same(whole, own.probabilities[np.arange(4), CLASSES].mean())


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_debiased_model_can_be_debiased_again(trained, photos):
    own = (model := dcam.load(trained)).explain(IMAGES, CLASSES)
    for teacher in (model, trained):
        same(unchanged_copy(teacher, photos).explain(IMAGES, CLASSES).cams, own.cams)


def _as_keras_2(model, path, **changes):
    model.save(path)
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][4]["config"].update(changes)
        file.attrs.update(model_config=json.dumps(config), keras_version="2.15.0")
    return path


def test_older_files(refusal, photos, tmp_path):
    model = model_of(*body(), layers.DepthwiseConv2D(3, padding="same"), *head())
    file = _as_keras_2(model, tmp_path / "old.h5", groups=1)
    before = file.read_bytes()
    same(unchanged_copy(file, photos).explain(IMAGES).probabilities, model(IMAGES))
    assert file.read_bytes() == before
    flags = [f"--data={photos}", f"--out={tmp_path}/out"]
    line = refusal("train", f"--model={_as_keras_2(model, file, time_major=False)}", *flags)
    assert "time_major" in line and "Keras 2.15.0" in line and "..." not in line
    model.export(tmp_path / "saved", verbose=False)
    for command in ("train", "evaluate"):
        assert "is a TensorFlow SavedModel" in refusal(command, f"--model={tmp_path}/saved", *flags)
