"""Builds the program of one training step, and binds each epoch's plan to it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from nunn.backends.cpu.arena import get_address
from nunn.backends.cpu.builder import ProgramBuilder, describe_rows
from nunn.backends.cpu.cost_model import ExecutionPlan, FirstLayer
from nunn.backends.cpu.layers import Update
from nunn.backends.cpu.metrics import MetricAccumulator
from nunn.backends.cpu.planner import InputSpec, StepPlanner
from nunn.backends.cpu.predictor import bind_samples
from nunn.backends.cpu.program import BLOCK_SIZE, Opcode
from nunn.backends.cpu.runner import Runner
from nunn.backends.cpu.target import LINE_FLOATS
from nunn.backends.cpu.weights import PackedWeights, split_range, to_slice
from nunn.backends.protocol import EncodedSamples, EpochPlan, TrainingSpec
from nunn.core.arrays import Array
from nunn.core.augmentation import KNOT_COUNT, build_upsampling_matrix
from nunn.core.metrics import MetricSums
from nunn.core.optimizers import OPTIMIZERS, StepParameters
from nunn.core.random import get_dropout_threshold

# Their update is linear in the weight, the one slot and the gradient.
LINEAR_OPTIMIZERS = ("sgd", "nesterov")


class TrainingProgram:
    def __init__(
        self,
        spec: TrainingSpec,
        samples: EncodedSamples,
        plan: ExecutionPlan,
        weights: PackedWeights,
        seconds_per_sample: float,
        background: Array | None,
    ) -> None:
        self._spec, self._samples, self._weights = spec, samples, weights
        self._seconds_per_sample, self._capacity = seconds_per_sample, 0
        self._builder = builder = ProgramBuilder(plan.thread_count, plan.chunk_size)
        # A dropout key per hidden layer, and then the elastic key.
        self._keys = builder.arena.allocate(len(weights.topology) - 1, 2, dtype=np.uint32)
        if background is not None:
            background = builder.arena.copy_array(background)
        self._inputs = InputSpec(
            samples.inputs.dtype, plan.first_layer, spec.image_shape, self._keys[-1], background
        )
        self._metrics = MetricAccumulator(
            builder, spec.metric_spec, weights.topology[-1], samples.targets.ndim == 1
        )
        settings, is_blocked = spec.settings, plan.first_layer == FirstLayer.BLOCKED
        is_grouped = is_blocked or plan.first_layer == FirstLayer.GROUPED
        self._is_lazy = (
            is_grouped and not plan.chunk_size and settings.optimizer in LINEAR_OPTIMIZERS
        )
        update = Update(list(OPTIMIZERS).index(settings.optimizer), is_lazy=self._is_lazy)
        if plan.chunk_size:
            self._plan_data_parallel_step(plan.chunk_size, update)
        else:
            self._plan_step(range(plan.thread_count), spec.batch_size, update)

        self._runner = Runner(builder)
        self._call = call = self._runner.call
        bind_samples(self._runner, samples)
        call.batch_size = spec.batch_size
        call.block_step_count = BLOCK_SIZE // spec.batch_size if is_blocked else 1
        call.fuses_steps = plan.thread_count > 1 and not plan.chunk_size
        call.target_scale, call.target_offset = spec.smoothing_coefficients
        call.dropout_threshold = get_dropout_threshold(settings.dropout)
        call.dropout_scale = 1 / (1 - settings.dropout)
        if spec.image_shape:
            call.image_height, call.image_width = spec.image_shape
            call.output_height, call.output_width = height, width = spec.distorted_shape
            x_weights = np.pad(build_upsampling_matrix(width), ((0, -width % LINE_FLOATS), (0, 0)))
            x_weights = x_weights.reshape(-1, LINE_FLOATS, KNOT_COUNT).transpose(0, 2, 1).copy()
            self._upsampling = x_weights, build_upsampling_matrix(height)
            call.x_upsampling, call.y_upsampling = map(get_address, self._upsampling)

    def set_samples(self, samples: EncodedSamples) -> None:
        if [(a.dtype, a.ndim) for a in samples] != [(a.dtype, a.ndim) for a in self._samples]:
            raise ValueError("the new samples must have the types of the original ones")
        self._samples = samples
        bind_samples(self._runner, samples)

    def run(self, plan: EpochPlan) -> None:
        call, sample_count = self._call, len(plan.order)
        if sample_count > self._capacity:
            self._allocate_epoch_buffers(sample_count)
        call.sample_count = sample_count
        self._order[:sample_count] = plan.order
        self._steps[: -(-sample_count // self._spec.batch_size)] = plan.steps
        if plan.dropout_keys:
            self._keys[:-1] = plan.dropout_keys
        if plan.sample_weights is not None:
            self._sample_weights[:sample_count] = plan.sample_weights
        if distortions := plan.distortions:
            call.affine, call.elastic_std = get_address(distortions.affine), distortions.elastic_std
            self._keys[-1] = distortions.elastic_key
        if self._is_lazy:
            self._bind_momentum_table(StepParameters(*plan.steps.T))
        self._metrics.reset()
        self._runner.run(sample_count * self._seconds_per_sample)

    def read_metrics(self) -> MetricSums:
        return self._metrics.read(self._call.sample_count)

    def _allocate_epoch_buffers(self, sample_count: int) -> None:
        # For a small epoch, copying to these is faster than looking up the plan's addresses.
        self._capacity, call = sample_count, self._call
        self._order = np.empty(sample_count, np.int32)
        shape = -(-sample_count // self._spec.batch_size), len(StepParameters._fields)
        self._steps = np.empty(shape, np.float32)
        call.order, call.steps = get_address(self._order), describe_rows(self._steps)
        if self._spec.has_sample_weights:
            self._sample_weights = np.empty(sample_count, np.float32)
            call.sample_weights = describe_rows(self._sample_weights)

    def _bind_momentum_table(self, steps: StepParameters) -> None:
        self._call.momentum_table, momentum = 0, float(steps.momentum[0])
        is_unregularized = (steps.decay_factor == 1) & (steps.l2_penalty == 0)
        if (is_unregularized & (steps.momentum == momentum)).all():
            self._table = _build_momentum_table(
                self._spec.settings.optimizer, momentum, len(steps.momentum)
            )
            self._call.momentum_table = get_address(self._table)
            self._call.momentum_table_size = len(self._table)

    def _plan_step(self, thread_group: Sequence[int], row_count: int, update: Update) -> None:
        builder, spec, targets = self._builder, self._spec, {}
        keys = self._keys if spec.settings.dropout else None
        planner = StepPlanner(builder, self._weights, thread_group, row_count, update, keys)
        for thread, outputs in planner.plan_forward(self._inputs).items():
            builder.part_index = thread_group[thread]
            targets[thread] = planner.plan_targets(self._samples.targets.ndim == 1)
            if spec.records_training_metrics:
                self._metrics.plan(outputs, targets[thread], thread, len(thread_group))
        planner.plan_backward(spec.settings.cost, targets)

    def _plan_data_parallel_step(self, chunk_size: int, update: Update) -> None:
        """Each part computes its shard's gradient, and then sums and applies a slice of all."""
        builder, weights, planes = self._builder, self._weights, self._weights.planes
        gradients = builder.arena.allocate(builder.part_count, planes.shape[1])
        for part_index, plane in enumerate(gradients):
            self._plan_step([part_index], chunk_size, update._replace(gradient_plane=plane))
        builder.begin_phase()
        biases = range(weights.weight_size, weights.parameter_size)
        spans = split_range(range(weights.weight_size), builder.part_count, LINE_FLOATS)
        for part_index, span in [*enumerate(spans), (builder.part_count - 1, biases)]:
            builder.part_index = part_index
            terms = gradients[:, to_slice(span)]
            if len(terms) > 1:
                builder.add_matrices(terms[0], terms, row_count=1)
            builder.emit(
                Opcode.APPLY_UPDATE,
                variant=update.optimizer,
                column_count=len(span),
                out=planes[0, span.start :],
                a=terms[0],
                plane_stride=planes.strides[0],
                is_bias=span is biases,
            )


@lru_cache(8)
def _build_momentum_table(optimizer: str, momentum: float, step_count: int) -> Array:
    """After n steps without a gradient, a weight has moved by table[n, 0] times its velocity, and
    the velocity has been multiplied by table[n, 1]. The last row also serves for any larger n."""
    zero: Any = np.zeros(())
    step = StepParameters(*[0] * len(StepParameters._fields))._replace(momentum=momentum)
    distance, (decay,) = OPTIMIZERS[optimizer].rule(zero, zero, (zero + 1,), step)
    row_count = min(step_count, int(np.log(1e-30) / np.log(decay)) + 1 if decay else 1) + 1
    decays = decay ** np.arange(row_count)
    return np.stack([distance * (np.cumsum(decays) - decays), decays], axis=1).astype(np.float32)
