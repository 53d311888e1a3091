"""One step of training or validation: forward pass, loss, gradients and update, on every device."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from dcam.graph.copying import copy_graph, copy_weights
from dcam.graph.graph import Graph
from dcam.io import cluster
from dcam.kernels.convolution import KeptKernels
from dcam.kernels.fusion import folded
from dcam.kernels.gradients import gradients_of
from dcam.models.network import assign
from dcam.tasks import Task
from dcam.training.method import Batch, Outputs, mean_squares, total_loss
from dcam.training.recipe import Recipe, Student

_FIRST_LOSS_SCALE, _STEPS_TO_DOUBLE_IT = 2.0**12, 1000
Blocks = Callable[[tf.Tensor], list[tf.Tensor]]
"""From a tail's input to the tensors of it that the loss can see."""


class _Teacher(NamedTuple):
    tail: Graph
    blocks: Blocks


class Step:
    """The compiled step for one network and recipe.

    The loss weights and the learning rate are inputs of the graph, so all of a run's jobs share one trace
    for each kind of batch.
    """

    def __init__(self, student: Student, task: Task, recipe: Recipe) -> None:
        self._student, network = student, student.network
        self._network, self._task, self._recipe, self._settings = network, task, recipe, recipe.settings
        self._kept = KeptKernels(learned := recipe.variables(student, with_level=True))
        self._student_blocks = self._blocks_of(Graph.of(network.tail))
        self._teachers_tail = Graph.of(student.teacher.tail)
        self.optimizer = self._updater = recipe.optimizer(student)
        self.loss_scaling: list[keras.Variable] = []
        """In float16, the loss scale and the number of steps since it changed."""
        if self._settings.precision == "mixed_float16":  # Small gradients would underflow.
            self._updater = keras.optimizers.LossScaleOptimizer(
                self.optimizer, _FIRST_LOSS_SCALE, _STEPS_TO_DOUBLE_IT
            )
        self._updater.build(learned)
        if self._updater is not self.optimizer:
            self.loss_scaling = [self._updater.dynamic_scale, self._updater.step_counter]
        self._compiled = tf.function(self._on_all_devices, autograph=False)

    def start_job(self, matches_features: bool) -> None:
        """Resets the optimiser. The network's present weights become the teacher's, and the frozen ones."""
        assign(self.optimizer.variables, [tf.zeros(v.shape, v.dtype) for v in self.optimizer.variables])
        if self.loss_scaling:
            assign(self.loss_scaling, [_FIRST_LOSS_SCALE, 0])
        if matches_features:
            copy_weights(self._teachers_tail, self._teacher.tail)
        self._kept.refresh()

    def run(
        self, batch: Batch, loss_weights: Mapping[str, float], rate: float | None, stop: bool = False
    ) -> tuple[dict[str, float], bool]:
        """Returns the value of each term, and whether any worker was asked to `stop`.

        With a learning `rate` of None, it validates: dropout is off and no weight changes.
        """
        tensors = tf.nest.map_structure(lambda x: x if x is None else tf.convert_to_tensor(x), batch)
        specs = tf.nest.map_structure(
            lambda x: x if x is None else tf.TensorSpec((None, *x.shape[1:]), x.dtype), tensors
        )
        scalars = tf.nest.map_structure(
            lambda x: tf.constant(float(x)), (dict(loss_weights), rate or 0, stop)
        )
        training = rate is not None
        terms, stops = self._compiled.get_concrete_function(specs, *scalars, training)(
            tensors, *scalars, training
        )
        return {name: float(value) for name, value in terms.items()}, bool(stops)

    def _on_all_devices(
        self,
        batch: Batch,
        loss_weights: dict[str, tf.Tensor],
        rate: tf.Tensor,
        stop: tf.Tensor,
        training: bool,
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor]:
        strategy, xla = tf.distribute.get_strategy(), self._settings.xla
        variables = self._recipe.variables(self._student, with_level=batch.scaled_levels is not None)

        def differentiate(rows: Batch, teacher_blocks: Any, teacher_mean_squares: Any) -> Any:
            blocks = self._student_blocks(rows.features)
            logits, cams = self._network.logits_and_cams(blocks[-1], rows.labels)
            levels = None
            if rows.scaled_levels is not None:
                levels = self._network.scaled_levels(rows.features, blocks[-1], training)
            outputs = Outputs(logits, cams, levels, blocks, teacher_blocks, teacher_mean_squares)
            loss, terms = total_loss(self._recipe.terms(), loss_weights, rows, outputs, self._task)
            return terms, gradients_of(self._updater.scale_loss(loss), variables) if training else []

        def on_device(rows: Batch) -> Any:
            # Sums over devices cannot be compiled by XLA, so they lie between the compiled parts.
            add_up = functools.partial(tf.distribute.get_replica_context().all_reduce, "SUM")
            blocks = squares = None
            if rows.clean_features is not None:
                blocks = cluster.with_xla(self._teacher.blocks, xla)(rows.clean_features)
                squares = add_up(mean_squares(blocks, rows.sample_weights))
            terms, gradients = cluster.with_xla(differentiate, xla)(rows, blocks, squares)
            if training and self.loss_scaling:
                # Keras skips a step whose gradients overflowed, but each device looks only at its own.
                overflows = add_up(tf.cast(~self._updater.check_finite(gradients), tf.float32))
                gradients[0] = tf.where(overflows > 0, float("nan"), gradients[0])
            return (terms, tf.identity(stop)), gradients

        sums, gradients = strategy.run(on_device, (cluster.spread(batch),))
        sums = tf.nest.map_structure(lambda value: strategy.reduce("SUM", value, axis=None), sums)
        if training:
            self.optimizer.learning_rate.assign(rate)
            strategy.run(lambda own: self._updater.apply(own, variables), (gradients,))
        return sums

    def _blocks_of(self, tail: Graph) -> Blocks:
        graph, ends = folded(tail, self._settings.precision, self._kept), self._recipe.blocks(tail)

        def blocks(features: tf.Tensor) -> list[tf.Tensor]:
            known: dict[Any, tf.Tensor] = {}
            graph.run(features, known)
            return [tf.cast(known[end], tf.float32) for end in ends]

        return blocks

    @functools.cached_property
    def _teacher(self) -> _Teacher:
        """The teacher's blocks are run in every step, because their outputs can be too large to cache."""
        tail = copy_graph(self._teachers_tail)
        return _Teacher(tail, self._blocks_of(tail))
