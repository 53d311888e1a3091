import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from keras import layers

import dcam
from tests import support
from tests.support import read_csv, value


def regressor(units, loss="mse"):
    model = support.small_classifier(units, None)
    model.layers[-1].kernel.assign(30 * model.layers[-1].kernel)
    model.layers[-1].bias.assign(40 + 10 * np.arange(units))  # The first value is never the largest.
    model.compile("adam", loss)
    return model


def pixels_of(photos):
    files = sorted(photos.glob("*/00.png"))
    return files, tf.image.resize([dcam.read_image(file) for file in files], (32, 32)).numpy()


@pytest.mark.parametrize(("units", "loss"), [(1, keras.losses.MeanAbsoluteError()), (2, "huber")])
def test_explain_gives_the_value_and_the_map_of_what_raises_it(cli, photos, tmp_path, units, loss):
    (mine := regressor(units, loss)).save(tmp_path / "mine.keras")
    files, pixels = pixels_of(photos)
    cli("explain", f"--model={tmp_path}/mine.keras", f"--out={tmp_path}/out", *files)
    rows, columns = (
        read_csv(tmp_path / "out/explanations.csv"),
        ["value"] if units == 1 else ["value_0", "value_1"],
    )
    np.testing.assert_allclose(
        [[float(row[name]) for name in columns] for row in rows], mine(pixels), rtol=1e-5
    )
    assert "probability" not in rows[0]
    body = keras.Model(mine.inputs[0], mine.get_layer("third").output)

    def taped(number):
        return support.taped_cam(body, lambda x: mine.layers[-1](mine.layers[-3](x))[:, number], pixels)

    assert np.any(taped(0))
    np.testing.assert_allclose(np.load(tmp_path / "out/cams.npz")["cams"], taped(0), atol=1e-4)
    np.testing.assert_allclose(dcam.load(mine).explain(files, units - 1).cams, taped(units - 1), atol=1e-4)


def test_the_size_of_a_value_says_nothing_of_the_scaling():
    steps = [layers.Conv2D(2, 3), layers.GlobalAveragePooling2D(), layers.Dense(1)]
    (mine := keras.Sequential([keras.Input((8, 8, 3)), *steps])).compile("adam", "mse")
    with pytest.raises(dcam.DcamError, match="give --scaling"):
        dcam.load(mine)


@pytest.mark.slow
def test_a_regression_model_is_debiased_reported_and_exported(cli, refusal, photos, tmp_path):
    (mine := regressor(2)).save(tmp_path / "mine.keras")
    flags = [f"--model={tmp_path}/mine.keras", f"--data={photos}", "--classes=x,y", "--levels=120"]
    printed = cli("train", *flags, "--batch_size=8", "--epochs=4", f"--out={(run := tmp_path / 'run')}")
    assert "Time      about" in printed.err and "Error against the clean photo’s value" in printed.out
    errors = {
        name: value(run, name, 120, "value_error") for name in ("regular", "debiased_mb_deep", "mean_cam")
    }
    assert (
        errors["debiased_mb_deep"] < 0.7 * errors["regular"] and value(run, "regular", 0, "value_error") == 0
    )

    model, (files, pixels) = dcam.load(run), pixels_of(photos)
    blurred = dcam.degrade(pixels, "blur", 120)
    answer = model.explain(blurred)
    np.testing.assert_allclose(model.original.explain(files).values, mine(pixels), rtol=1e-5)
    assert ((answer.trust >= 0) & (answer.trust <= 1)).all()
    shipped = keras.saving.load_model(model.export(tmp_path / "keras", format="keras"))
    np.testing.assert_allclose(shipped(blurred), answer.values, rtol=1e-4)
    served = tf.saved_model.load(model.export(tmp_path / "served"))
    phone = Interpreter(str(model.export(tmp_path / "phone", format="litert"))).get_signature_runner()
    for outputs in (served.explain_pixels(np.uint8(blurred[:1])), phone(image=np.float32(blurred[:1]))):
        assert "label" not in outputs
        np.testing.assert_allclose(outputs["values"], answer.values[:1], rtol=1e-4)
        np.testing.assert_allclose(outputs["cam"], answer.cams[:1], atol=1e-3)
    assert json.loads((tmp_path / "phone/classes.json").read_text())["classes"] == ["x", "y"]
    assert "gives values" in refusal("audit", f"--model={run}", f"--data={photos}", f"--out={tmp_path}/audit")
