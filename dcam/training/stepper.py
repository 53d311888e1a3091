"""One step of training or validation, compiled, on every device."""

import functools
from typing import Any

import keras
import tensorflow as tf

from dcam import cluster
from dcam.models.copying import copy_graph
from dcam.models.deepening import block_ends
from dcam.models.fusion import folded
from dcam.models.graph import Graph
from dcam.models.network import Network
from dcam.training.feature_matching import mean_squares, outputs_at
from dcam.training.losses import loss_terms, term_weights
from dcam.training.muon import Muon
from dcam.training.settings import DeepSettings, Settings
from dcam.training.tasks import Task
from dcam.training.variants import VARIANTS, Variant


class Stepper:
    """Every model of a run takes its steps in one network's variables, so that none traces a new graph."""

    def __init__(self, network: Network, task: Task, settings: Settings) -> None:
        self._network, self._task, self.settings = network, task, settings
        self._is_deep = isinstance(settings, DeepSettings)
        self._optimizer = (Muon if self._is_deep else keras.optimizers.Adam)(settings.learning_rate)
        self._optimizer.build(self._trained(with_level=True))
        self._step = tf.function(self._take_step, autograph=False)
        self._terms = list(self.weights(VARIANTS["debiased_mb_mt"]))
        if network.cam_size == (1, 1):  # A head that trains alone has no map.
            self._terms.remove("cam")
        self._is_scaled = settings.precision == "mixed_float16"
        self._tail = Graph.of(network.tail)
        self._ends = block_ends(self._tail) if self._is_deep else [self._tail.output]

    @functools.cached_property
    def _teacher(self) -> Graph:
        """A second tail, which keeps the starting weights. Its blocks' outputs are too large to cache."""
        return copy_graph(self._tail)

    def weights(self, variant: Variant) -> dict[str, float]:
        return term_weights(variant, self.settings)

    def terms(self, blocks: list[tf.Tensor], batch: dict[str, Any], training: bool) -> dict[str, tf.Tensor]:
        return loss_terms(self._network, self._task, blocks, batch, training)

    def _trained(self, with_level: bool) -> list[keras.Variable]:
        also = ("gamma", "beta") if self._is_deep else ()
        return [v for v in self._network.variables(with_level) if v.trainable or v.name in also]

    def step(
        self, batch: dict[str, Any], weights: dict[str, float], controls: dict[str, float], training: bool
    ) -> dict[str, float]:
        """One trace serves all batch sizes and weights, and so nearly all models."""
        specs = {name: tf.TensorSpec((None, *x.shape[1:]), x.dtype) for name, x in batch.items()}
        numbers = controls | {term: weights.get(term, 0) for term in self._terms}
        scalars = {name: tf.constant(float(number)) for name, number in numbers.items()}
        step = self._step.get_concrete_function(specs, scalars, training)
        totals = step(tf.nest.map_structure(tf.convert_to_tensor, batch), scalars, training)
        return {name: float(total) for name, total in totals.items()}

    def _take_step(
        self, batch: dict[str, tf.Tensor], scalars: dict[str, tf.Tensor], training: bool
    ) -> dict[str, tf.Tensor]:
        """The terms, and how many devices overflowed or were asked to stop, summed over all devices."""
        strategy, variables = tf.distribute.get_strategy(), self._trained("shares" in batch)
        precision, xla = self.settings.precision, self.settings.xla

        def teach(clean: tf.Tensor) -> list[tf.Tensor]:
            return outputs_at(folded(self._teacher, precision), self._ends, clean)

        def differentiate(rows: dict[str, Any]) -> tuple[dict[str, tf.Tensor], list[tf.Tensor]]:
            with tf.GradientTape() as tape:
                tape.watch([variable.value for variable in variables])
                blocks = outputs_at(folded(self._tail, precision), self._ends, rows["features"])
                terms = {t: x for t, x in self.terms(blocks, rows, training).items() if t in self._terms}
                loss = tf.add_n([scalars[term] * terms[term] for term in terms]) * scalars["scale"]
            gradients = tape.gradient(loss, variables) if training else []
            return terms, [tf.convert_to_tensor(gradient) for gradient in gradients]

        def on_device(rows: dict[str, Any]) -> tuple[dict[str, tf.Tensor], list[tf.Tensor]]:
            if "clean" in rows:
                blocks = cluster.with_xla(teach, xla)(rows["clean"])
                context = tf.distribute.get_replica_context()
                squares = context.all_reduce("SUM", mean_squares(blocks, rows["portions"]))
                rows = rows | {"blocks": blocks, "squares": squares}
            terms, gradients = cluster.with_xla(differentiate, xla)(rows)
            finite = [tf.reduce_all(tf.math.is_finite(g)) for g in gradients if self._is_scaled]
            overflow = tf.cast(~tf.reduce_all(finite or True), tf.float32)
            return terms | {"overflow": overflow, "stop": tf.identity(scalars["stop"])}, gradients

        def update(gradients: list[tf.Tensor]) -> None:
            if self._is_scaled:
                gradients = [tf.where(is_sound, g / scalars["scale"], 0.0) for g in gradients]
            self._optimizer.apply(gradients, variables)

        terms, gradients = strategy.run(on_device, (cluster.spread(batch),))
        totals = {name: strategy.reduce("SUM", term, axis=None) for name, term in terms.items()}
        if training:
            is_sound = totals["overflow"] == 0
            self._optimizer.learning_rate.assign(tf.where(is_sound, scalars["rate"], 0.0))
            strategy.run(update, (gradients,))
        return totals
