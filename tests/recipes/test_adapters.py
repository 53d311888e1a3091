import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy import fft

import dcam
from dcam.biases import BIASES
from dcam.biases.saving import Saved, SometimesSaved
from dcam.data.example import Example
from dcam.data.feeding import Feeding
from dcam.data.images import decode, encode
from dcam.graph.keras_internals import inner_layers, is_stock
from dcam.kernels.fusion import fused
from dcam.models import own_model
from dcam.models.imagenet_model import imagenet_network
from dcam.models.meter import PhotoMeter, bands
from dcam.recipes.deep import front_end_fit
from dcam.recipes.deep.adapters import adapted
from dcam.registries import BACKBONES
from dcam.runs.model_spec import stored_model
from tests.support import small_classifier, taped_cam, value

IMAGES = np.random.default_rng(0).uniform(0, 255, (4, 32, 32, 3)).astype(np.float32)


def small_network():
    network = own_model.network_from(
        own_model.inspect(small_classifier(), None), "softmax", Feeding(), None, None, "gradcam"
    )[0]
    return network, adapted(network, 0.05, 1)


def scramble(adaptation, gate):
    rng = np.random.default_rng(0)
    added = [variable for adapter in adaptation.adapters.values() for variable in adapter.variables]
    for variable in adaptation.front_end.variables + added:
        variable.assign(rng.normal(0, 0.03, variable.shape))
    adaptation.front_end.gate.bias.assign([gate])


@pytest.mark.parametrize("size", [(32, 32), (224, 224), (299, 150), (3, 200)])
def test_the_meters_spectrum_is_scipys_cosine_transform_of_the_brightness(size):
    measured = PhotoMeter(size).measure(np.random.default_rng(0).uniform(0, 255, (2, *size, 3)))
    expected = fft.dctn(measured.thumbnail.numpy() @ [0.299, 0.587, 0.114], axes=(1, 2), norm="ortho")
    np.testing.assert_allclose(np.swapaxes(measured.spectrum, 1, 2), expected, atol=0.02)
    assert np.isfinite(measured.statistics).all()


def test_a_shut_gate_gives_the_original_exactly_whatever_the_other_weights():
    network, student = small_network()
    original = network.tail(network.trunk(IMAGES)).numpy()
    scramble(student, gate=-50)
    np.testing.assert_array_equal(student.network.tail(IMAGES), original)
    scramble(student, gate=50)
    assert np.abs(student.network.tail(IMAGES) - original).max() > 0.01


def test_the_front_end_keeps_float32_under_mixed_precision():
    _, student = small_network()
    scramble(student, gate=50)
    front = keras.Model(student.network.tail.input, student.network.tail.get_layer("front_restored").output)
    np.testing.assert_allclose(fused(front, "mixed_bfloat16")(tf.constant(IMAGES)), front(IMAGES), atol=1e-3)


def test_resnet18_gains_only_stock_layers_and_few_multiplications():
    network = imagenet_network(BACKBONES["resnet18"], BACKBONES["resnet18"].starting_weights("none"))
    student = adapted(network, 0.05, 0.55).network
    others = {type(layer).__name__ for layer in inner_layers(student.tail) if not is_stock(type(layer))}
    assert others == {"InputScaling"}  # The backbone's own.
    assert 1.03 < student.multiplications / network.multiplications < 1.06
    assert student.cam_box == network.cam_box


def test_training_changes_neither_the_models_weights_nor_its_answers_to_clean_photos(
    trained, teacher, photos
):
    model, mine = dcam.load(trained), keras.saving.load_model(teacher)
    kept = {each.tobytes() for each in model.keras_model.get_weights()}
    assert all(each.tobytes() in kept for each in mine.get_weights())
    clean = model.resized([dcam.read_image(path) for path in sorted(photos.glob("*/*"))])
    same = np.abs(model.explain(clean).probabilities - mine(clean)).max(axis=1) < 1e-5
    assert same.mean() > 0.95 and value(trained, "debiased_mb_deep", 0, "pcc") > 0.99


def test_the_map_is_the_plain_grad_cam_of_the_deployed_model(trained, photos):
    model, network = dcam.load(trained), stored_model(trained / "model").spec.network
    blurred = model.resized([BIASES["blur"]().apply(dcam.read_image(photos / "red/00.png"), 100)])
    rest = keras.Model(model.classifier.get_layer("tail")._inbound_nodes[-1].outputs, model.classifier.output)
    expected = taped_cam(network.tail, lambda each: tf.math.log(rest([each])[:, 0]), blurred)
    np.testing.assert_allclose(model.explain(blurred, 0).cams, expected, atol=1e-3)
    np.testing.assert_allclose(dcam.grad_cam(model, blurred, 0), expected, atol=1e-3)


def test_the_front_end_filters_the_brightness_as_scipy_does():
    front_end = small_network()[1].front_end
    front_end.gate.bias.assign([1.0])
    control, log_gains = front_end.controls["band"].kernel, np.random.default_rng(0).normal(0, 0.3, (10, 10))
    control.assign(np.eye(control.shape[0], 1) * log_gains.ravel())
    images, gains = IMAGES / 4 + 96, np.exp(bands(32) @ log_gains @ bands(32).T)
    change = fft.dctn(images @ [0.299, 0.587, 0.114], axes=(1, 2), norm="ortho") * (gains - 1)
    expected = images + fft.idctn(change, axes=(1, 2), norm="ortho")[..., None]
    np.testing.assert_allclose(front_end(images)[0], expected.clip(0, 255), atol=0.01)


def test_the_level_is_read_from_the_photo(trained, photos):
    blurred = [BIASES["blur"]().apply(dcam.read_image(path), 60) for path in sorted(photos.glob("*/0*"))]
    assert np.median(dcam.load(trained).explain(blurred).bias_levels) == pytest.approx(60, rel=0.25)


def test_a_fault_is_also_tested_after_jpeg_and_noise(trained):
    for variant in ("regular", "debiased_mb_deep"):
        assert len({value(trained, variant, 120, m) for m in ("pcc", "pcc_jpeg", "pcc_noise_jpeg")}) == 3


def test_saving_is_pillows_quality_75_and_training_does_it_for_its_share(photos, tmp_path):
    blur = BIASES["blur"]()
    examples = [Example("", (), encode(dcam.read_image(path))) for path in sorted(photos.glob("*/*"))]
    Image.fromarray(blur.render(examples[0], 16)).save(tmp_path / "a.jpg", quality=75)
    saved = Saved(blur, "jpeg").render(examples[0], 16)
    assert np.abs(saved - decode((tmp_path / "a.jpg").read_bytes()).astype(int)).mean() < 0.7
    sometimes = SometimesSaved(blur, 0.7, np.random.default_rng(0))
    assert 0.5 < np.mean([(sometimes.render(x, 16) != blur.render(x, 16)).any() for x in examples]) < 0.9


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_fault_that_cannot_be_told_from_clean_photos_is_warned_of(cli, photos, teacher, tmp_path):
    flags = [f"--data={photos}", f"--model={teacher}", "--jpeg_share=0"]
    assert "hard to tell" in cli("train", *flags, "--levels=1", f"--out={tmp_path}/faint").err


@pytest.mark.parametrize(("bias", "count"), [("blur", 8), ("camera", 32)])
def test_only_one_simulated_fault_is_fitted_on_part_of_each_batch(photos, teacher, monkeypatch, bias, count):
    class Seen(Exception):
        pass

    def spy(front_end, reading, batch):
        raise Seen(reading.shape[0], batch.thumbnails.shape[0])

    monkeypatch.setattr(front_end_fit, "_pixel_error", spy)
    with pytest.raises(Seen) as seen:
        dcam.debias(teacher, photos, bias=bias, preset="smoke")
    assert seen.value.args == (count, count)
