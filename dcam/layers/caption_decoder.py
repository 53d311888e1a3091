"""The LSTM of Show and Tell (Vinyals et al. 2015), with the Grad-CAM of what it says."""

from typing import Any

import keras
import tensorflow as tf

from dcam.layers.channel_weights import ChannelWeights
from dcam.layers.class_activation_map import ClassActivationMap
from dcam.layers.score import score_slope
from dcam.layers.word_numbers import END, UNKNOWN

_NEVER = -1e9


@keras.saving.register_keras_serializable("dcam")
class CaptionDecoder(keras.layers.Layer):
    """The pooled activations are the LSTM's first input, and the words' embeddings the rest.

    A caption is `steps` word numbers: its words, END, then -1. The LSTM is unrolled from its cell, since a
    map that is trained needs second derivatives, which cuDNN's kernel lacks.

    A photo saturates many of the LSTM's gates, so the gradient at the photo passes through the few that are
    left, and another few after any small change. With `steady_maps` the gradient is taken at the average
    training photo. The channels' weights then depend on the words alone, as a class's do in a plain CAM.
    """

    def __init__(
        self,
        vocabulary_size: int,
        units: int,
        steps: int,
        beam_size: int,
        method: str = "gradcam",
        steady_maps: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.vocabulary_size = vocabulary_size
        self.units = units
        self.steps = steps
        self.beam_size = beam_size
        self.steady_maps = steady_maps
        self.embed_image = keras.layers.Dense(units)
        self.embed_words = keras.layers.Embedding(vocabulary_size, units)
        self.cell = keras.layers.LSTMCell(units, recurrent_initializer="glorot_uniform")
        self.score_words = keras.layers.Dense(vocabulary_size)
        self.weigh, self.combine = ChannelWeights(method), ClassActivationMap()

    def build(self, activations_shape: tuple[int, ...]) -> None:
        self.centre = self.add_weight(activations_shape[-1:], "zeros", trainable=False, name="centre")
        self.spread = self.add_weight((1,), "ones", trainable=False, name="spread")
        self.embed_image.build((None, activations_shape[-1]))
        self.embed_words.build((None,))
        self.cell.build((None, self.units))
        self.score_words.build((None, self.units))

    def reset(self, seed: int) -> None:
        for number, variable in enumerate(self.trainable_weights):
            draw = keras.initializers.GlorotUniform(seed * 16 % 2**31 + number)
            variable.assign(draw(variable.shape) if variable.ndim > 1 else tf.zeros(variable.shape))
        self.cell.bias.assign(tf.repeat([0.0, 1.0, 0.0, 0.0], self.units))  # The forget gate starts open.

    def standardise(self, pooled: tf.Tensor) -> None:
        """Fits to (N, K) pooled activations.

        They are all positive and much alike. Left so, their common part soon saturates the LSTM's gates, and
        it says the same of every photo.
        """
        self.centre.assign(tf.reduce_mean(pooled, axis=0))
        self.spread.assign(tf.reduce_mean(tf.math.reduce_std(pooled, axis=0), keepdims=True) + 1e-12)

    def call(self, activations: tf.Tensor, caption: tf.Tensor) -> dict[str, tf.Tensor]:
        """Says what the image shows, and maps `caption`; where that is all -1, what it said."""
        words, probabilities = self.search(activations)
        caption = tf.where(caption[:, :1] >= 0, caption, words)
        return {
            "probabilities": probabilities,
            "cam": self.read(activations, caption[:, None])[1][:, 0],
            "words": words,
            "word_cams": self.word_maps(activations, caption),
        }

    def compute_output_spec(self, activations: Any, caption: Any) -> dict[str, keras.KerasTensor]:
        return {
            "probabilities": keras.KerasTensor((None, self.steps)),
            "cam": keras.KerasTensor(activations.shape[:3]),
            "words": keras.KerasTensor((None, self.steps), "int32"),
            "word_cams": keras.KerasTensor((None, self.steps, *activations.shape[1:3])),
        }

    def read(self, activations: tf.Tensor, captions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For (N, R, steps) captions: the words' logits, and the maps of their summed log-probability."""
        count = captions.shape[1]
        rows = tf.reshape(captions, (-1, self.steps))
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(image := self._image_for_maps(activations, count))
            outputs = self._unroll(image, rows)
        logits, chosen = self.score_words(outputs), tf.one_hot(rows, self.vocabulary_size)
        # `chosen - softmax`, without the cancellation that a sure word would suffer.
        others = tf.nn.softmax(logits) * (tf.reduce_sum(chosen, 2, keepdims=True) - chosen)
        slope = chosen * tf.reduce_sum(others, 2, keepdims=True) - others
        gradient = tape.gradient(outputs, image, self._back(slope, self.score_words))
        if self.steady_maps:
            logits = self.score_words(self._unroll(self._image(activations, count), rows))
        logits = tf.reshape(logits, (-1, count, self.steps, self.vocabulary_size))
        return logits, self._maps(activations, gradient, count)

    def word_maps(self, activations: tf.Tensor, caption: tf.Tensor) -> tf.Tensor:
        """(N, steps, h, w): the map of each word's log-odds, given the words before it."""
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(image := self._image_for_maps(activations, self.steps))
            outputs = self._unroll(image, _repeat(caption, self.steps))  # A copy for each word.
        logits = tf.reshape(self.score_words(outputs[:: self.steps]), (-1, self.vocabulary_size))
        words = tf.reshape(caption, (-1,))
        slope = score_slope(logits, tf.one_hot(words, self.vocabulary_size), log_odds=True)
        pull = self._back(slope * tf.cast(words > END, slope.dtype)[:, None], self.score_words)
        own_step = tf.tile(tf.eye(self.steps), (tf.shape(caption)[0], 1))
        gradient = tape.gradient(outputs, image, own_step[:, :, None] * pull[:, None, :])
        return self._maps(activations, gradient, self.steps)

    def search(self, activations: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Beam search for the likeliest caption of known words: those, and each one's probability."""
        beams, size, count = self.beam_size, self.vocabulary_size, tf.shape(activations)[0]
        only_end, unknown = tf.one_hot(END, size, 0.0, _NEVER), tf.one_hot(UNKNOWN, size, _NEVER, 0.0)

        def extend(
            step: tf.Tensor, last: tf.Tensor, totals: tf.Tensor, *carried: tf.Tensor
        ) -> tuple[Any, ...]:
            *state, words, chances = carried
            output, state = self.cell(self.embed_words(last), state)
            ended = ((last == END) & (step > 0))[:, None]
            banned = unknown + tf.one_hot(tf.where(step == 0, END, -1), size, _NEVER, 0.0)  # Never empty.
            options = tf.where(ended, only_end, tf.nn.log_softmax(self.score_words(output)) + banned)
            best, picks = tf.math.top_k(tf.reshape(totals[:, None] + options, (count, beams * size)), beams)
            parents = tf.reshape(picks // size + tf.range(count)[:, None] * beams, (-1,))
            last, best = tf.reshape(picks % size, (-1,)), tf.reshape(best, (-1,))
            here = (tf.range(self.steps) == step) & ~tf.gather(ended, parents)
            words = tf.where(here, last[:, None], tf.gather(words, parents))
            chance = tf.exp(best - tf.gather(totals, parents))[:, None]
            chances = tf.where(here, chance, tf.gather(chances, parents))
            return step + 1, last, best, *(tf.gather(part, parents) for part in state), words, chances

        rows = count * beams
        start = (
            tf.constant(0),
            tf.fill((rows,), END),
            tf.tile(tf.one_hot(0, beams, 0.0, _NEVER), (count,)),  # The beams start alike, so one counts.
            *self._first_state(self._image(tf.stop_gradient(activations), beams)),
            tf.fill((rows, self.steps), -1),
            tf.zeros((rows, self.steps)),
        )
        shapes = (tf.TensorShape(()), *(tf.TensorShape((None, *part.shape[1:])) for part in start[1:]))
        *_, words, chances = tf.while_loop(lambda step, *_: step < self.steps, extend, start, shapes)
        return words[::beams], chances[::beams]

    def _image(self, activations: tf.Tensor, copies: int) -> tf.Tensor:
        pooled = tf.reduce_mean(activations, axis=(1, 2))
        return _repeat(self.embed_image((pooled - self.centre) / self.spread), copies)

    def _image_for_maps(self, activations: tf.Tensor, copies: int) -> tf.Tensor:
        if self.steady_maps:
            activations = tf.zeros_like(activations[:, :1, :1]) + self.centre
        return self._image(activations, copies)

    def _first_state(self, image: tf.Tensor) -> list[tf.Tensor]:
        return self.cell(image, [tf.zeros_like(image)] * 2)[1]

    def _unroll(self, image: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
        """The output that predicts each word."""
        before = tf.pad(tf.maximum(words[:, :-1], END), ((0, 0), (1, 0)), constant_values=END)
        state, outputs = self._first_state(image), []
        for word in tf.unstack(self.embed_words(before), self.steps, axis=1):
            output, state = self.cell(word, state)
            outputs.append(output)
        return tf.stack(outputs, axis=1)

    @staticmethod
    def _back(gradient: tf.Tensor, dense: keras.layers.Dense) -> tf.Tensor:
        return tf.matmul(gradient, dense.kernel, transpose_b=True)

    def _maps(self, activations: tf.Tensor, gradient: tf.Tensor, count: int) -> tf.Tensor:
        """From the gradient at the embedded image. After the pooling it is the same in every cell."""
        cells = tf.cast(tf.reduce_prod(tf.shape(activations)[1:3]), gradient.dtype)
        pooled = self._back(gradient, self.embed_image) / (cells * self.spread)
        each = tf.unstack(tf.reshape(pooled, (-1, count, 1, 1, pooled.shape[-1])), axis=1)
        return tf.stack([self.combine(activations, self.weigh(activations, one)) for one in each], axis=1)

    def get_config(self) -> dict[str, Any]:
        sizes = {name: getattr(self, name) for name in ("vocabulary_size", "units", "steps", "beam_size")}
        return {**super().get_config(), **sizes, "method": self.weigh.method, "steady_maps": self.steady_maps}


def _repeat(rows: tf.Tensor, copies: int) -> tf.Tensor:
    return tf.reshape(tf.tile(rows, (1, copies)), (-1, rows.shape[1]))
