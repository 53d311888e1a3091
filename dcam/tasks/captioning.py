"""A caption for a photo. Each reference caption plays the part of a label, and has its own map."""

import dataclasses
import functools
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from dcam.data import vocabulary
from dcam.data.dataset import Dataset, Photos
from dcam.layers import CaptionDecoder
from dcam.metrics import bleu
from dcam.models.captioner import Captioner
from dcam.models.network import Network
from dcam.models.predictions import Predictions
from dcam.settings import TeacherSettings
from dcam.tasks.task import Statistic, Task

_SKILL_PHOTOS = 1000


class Captioning(Task):
    """An LSTM writes the caption, and BLEU-4 scores it."""

    name, classifies, outputs = "caption", False, "words"
    metrics = ("bleu4",)
    network_type = Captioner

    def takes(self, dataset: Dataset) -> bool:
        return dataset.task == self.name

    def new_network(
        self, trunk: keras.Model, tail: keras.Model, dataset: Dataset, settings: TeacherSettings, method: str
    ) -> tuple[Network, list[str]]:
        captions = dataset.split("train").captions
        words, steps = vocabulary.build(captions, settings.vocabulary_size), vocabulary.steps_for(captions)
        sizes = (len(words), settings.decoder_units, steps, settings.beam_size)
        decoder = CaptionDecoder(*sizes, method, settings.steady_maps)
        return Captioner.new(trunk, tail, decoder), words

    def labelled(self, photos: Photos, dataset: Dataset, classes: Sequence[str], network: Network) -> Photos:
        assert isinstance(network, Captioner)
        words = vocabulary.encode(photos.captions.tolist(), classes, network.decoder.steps)
        return dataclasses.replace(photos, words=words, labels=np.minimum(words[..., 0], 0))

    def losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """The words' summed negative log-likelihood, as a mean over the references. Padding is masked."""
        total = -tf.reduce_sum(tf.one_hot(targets, logits.shape[-1]) * tf.nn.log_softmax(logits), (1, 2, 3))
        return total / tf.reduce_sum(tf.cast(targets[..., 0] >= 0, total.dtype), axis=1)

    def scores(self, answers: Predictions, photos: Photos, classes: Sequence[str]) -> dict[str, Statistic]:
        assert answers.words is not None
        return _bleu([vocabulary.decode(row, classes) for row in answers.words[: len(photos)]], photos)

    def constant_scores(self, known: Photos, photos: Photos, teacher: Predictions) -> dict[str, Statistic]:
        candidates = [caption for some in _references(known) for caption in some]
        return _bleu([bleu.best_constant(candidates, _references(photos))] * len(photos), photos)

    def skill(self, answers: Predictions, photos: Photos, classes: Sequence[str]) -> float:
        """No model comes near a BLEU of 1 on real photos, so a lead of 0.25 counts as perfect."""
        photos = photos.take(np.arange(min(len(photos), _SKILL_PHOTOS)))
        both = (self.scores(answers, photos, classes), self.constant_scores(photos, photos, answers))
        score, chance = (scores["bleu4"](np.ones((1, len(photos))))[0] for scores in both)
        return float(score - chance) / 0.25

    def explained(self, photos: Photos, position: int, classes: Sequence[str]) -> str:
        return photos.captions[position].splitlines()[0]


def _references(photos: Photos) -> list[list[str]]:
    return [vocabulary.normalised(text) for text in photos.captions]


def _bleu(captions: Sequence[str], photos: Photos) -> dict[str, Statistic]:
    return {"bleu4": functools.partial(bleu.bleu4, bleu.statistics(captions, _references(photos)))}
