import itertools

import keras
import numpy as np
import pytest
import sacrebleu
import tensorflow as tf

from dcam.data import vocabulary
from dcam.layers import CaptionDecoder
from dcam.metrics import bleu
from dcam.tasks import TASKS
from tests.support import taped_cam

ACTIVATIONS = tf.constant(np.random.default_rng(0).random((3, 4, 5, 6), np.float32))
CAPTIONS = np.array([[2, 3, 0, -1], [4, 0, -1, -1], [3, 1, 2, 4]], np.int32)


def decoder_with(beam_size, steady_maps=False):
    decoder = CaptionDecoder(5, 8, 4, beam_size, steady_maps=steady_maps)
    decoder.build(ACTIVATIONS.shape)
    decoder.reset(1)
    decoder.set_weights([3 * weight for weight in decoder.get_weights()])
    decoder.standardise(5 * tf.reduce_mean(ACTIVATIONS, (1, 2)) - 2)
    return decoder


def log_probabilities(decoder, activations, captions):
    """Of each word, by Keras' own LSTM layer."""
    lstm = keras.layers.LSTM(8, return_sequences=True, use_cudnn=False, unroll=True)
    lstm.build((None, 5, 8))
    lstm.set_weights(decoder.cell.get_weights())
    image = decoder.embed_image((tf.reduce_mean(activations, (1, 2)) - decoder.centre) / decoder.spread)[
        :, None
    ]
    words = decoder.embed_words(np.pad(captions[:, :-1].clip(0), ((0, 0), (1, 0))))
    logits = decoder.score_words(lstm(tf.concat([image, words], 1))[:, 1:])
    return tf.gather(tf.nn.log_softmax(logits), captions.clip(0), batch_dims=2) * (captions >= 0)


def test_the_loss_and_the_maps_are_those_of_a_tape_through_keras_lstm():
    decoder = decoder_with(1)
    logits, cams = decoder.read(ACTIVATIONS, tf.constant(np.stack([CAPTIONS, 0 * CAPTIONS - 1], 1)))
    words = log_probabilities(decoder, ACTIVATIONS, CAPTIONS)
    losses = TASKS["caption"].losses(logits, np.stack([CAPTIONS, 0 * CAPTIONS - 1], 1))
    np.testing.assert_allclose(losses, -np.sum(words, 1), rtol=1e-4)
    whole = taped_cam(tf.identity, lambda a: log_probabilities(decoder, a, CAPTIONS), ACTIVATIONS)
    np.testing.assert_allclose(cams, np.stack([whole, 0 * whole], 1), atol=1e-3)
    by_word = decoder.word_maps(ACTIVATIONS, tf.constant(CAPTIONS))
    for step in range(4):
        one = taped_cam(
            tf.identity, lambda a, s=step: log_probabilities(decoder, a, CAPTIONS)[:, s], ACTIVATIONS
        )
        np.testing.assert_allclose(by_word[:, step], one * (CAPTIONS[:, step, None, None] > 0), atol=1e-3)
    assert np.any(whole) and np.any(by_word)


def test_steady_maps_weigh_a_photos_channels_by_the_gradient_at_the_average_photo():
    decoder = decoder_with(1, steady_maps=True)
    average = tf.zeros_like(ACTIVATIONS) + decoder.centre

    def expected(steps):
        with tf.GradientTape() as tape:
            tape.watch(average)
            score = log_probabilities(decoder, average, CAPTIONS)[:, steps]
        evidence = np.sum(tape.gradient(score, average) * ACTIVATIONS, axis=3).clip(0)
        return evidence / (evidence.max(axis=(1, 2), keepdims=True) + 1e-30)

    logits, cams = decoder.read(ACTIVATIONS, tf.constant(CAPTIONS[:, None]))
    plain_logits, plain_cams = decoder_with(1).read(ACTIVATIONS, tf.constant(CAPTIONS[:, None]))
    np.testing.assert_allclose(logits, plain_logits, atol=1e-5)
    np.testing.assert_allclose(cams[:, 0], expected(slice(None)), atol=1e-3)
    np.testing.assert_allclose(decoder.word_maps(ACTIVATIONS, CAPTIONS)[:, 0], expected(0), atol=1e-3)
    assert np.any(cams) and np.abs(cams - plain_cams).max() > 0.1


@pytest.mark.parametrize("steady_maps", [False, True])
def test_the_map_trains_through_the_lstm(steady_maps):
    decoder = decoder_with(1, steady_maps)
    kernel, start = decoder.cell.recurrent_kernel, decoder.cell.recurrent_kernel.numpy()

    def loss():
        return tf.reduce_sum(decoder.read(ACTIVATIONS, tf.constant(CAPTIONS[:, None]))[1] ** 2)

    with tf.GradientTape() as tape:
        value = loss()
    length = np.linalg.norm(gradient := tape.gradient(value, kernel))
    up, down = ((kernel.assign(start + step * gradient / length), loss())[1] for step in (1e-3, -1e-3))
    assert length > 0.1 and float(up - down) / 2e-3 == pytest.approx(length, rel=0.03)


def test_a_wide_beam_finds_the_likeliest_caption():
    decoder = decoder_with(50)
    every = [[*some, 0, -1, -1][:4] for n in range(1, 5) for some in itertools.product((2, 3, 4), repeat=n)]
    every = np.array(every, np.int32)
    for activations, words, chances in zip(ACTIVATIONS, *decoder.search(ACTIVATIONS), strict=True):
        scores = log_probabilities(decoder, tf.repeat(activations[None], len(every), 0), every).numpy()
        best = scores.sum(axis=1).argmax()
        np.testing.assert_array_equal(words, every[best])
        np.testing.assert_allclose(chances, np.exp(scores[best]) * (every[best] >= 0), atol=1e-4)


def test_the_vocabulary_and_its_marks():
    words = vocabulary.build(["A dog's ball.\nThe dog's ball", "a ball, rare"], 10)
    assert words == ["<end>", "<unknown>", "ball", "a", "dog's"]
    encoded = vocabulary.encode(["A cat\nball ball ball ball", "ball"], words, 3)
    assert encoded.tolist() == [[[3, 1, 0], [2, 2, 2]], [[2, 0, -1], [-1, -1, -1]]]


def test_resampled_bleu_is_sacrebleus_corpus_score():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abc"), rng.integers(2, 9))) for _ in range(80)]
    captions, references = texts[:20], [texts[20 + 3 * i :][: 1 + i % 3] for i in range(20)]
    draws = np.vstack([np.ones(20, int), rng.integers(0, 3, (3, 20))])
    for row, ours in zip(draws, bleu.bleu4(bleu.statistics(captions, references), draws), strict=True):
        drawn = np.arange(20).repeat(row)
        streams = list(itertools.zip_longest(*(references[i] for i in drawn)))
        assert 100 * ours == pytest.approx(
            sacrebleu.corpus_bleu([captions[i] for i in drawn], streams, tokenize="none").score
        )
    assert bleu.best_constant(["x y", "a b c d"], [["a b c d e"], ["x y", "a b c d"]]) == "a b c d"
