"""`core.backprop` as operations, for a group of threads that share each batch.

The threads divide the neurons of every hidden layer. Each owns the weights that lead out of its
neurons, and in the first layer those that lead into them, so no weight is shared. They exchange
the lists of non-zero inputs, each later layer's partial sums, and its deltas.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nunn.backends.cpu.builder import Operand, ProgramBuilder
from nunn.backends.cpu.cost_model import FirstLayer
from nunn.backends.cpu.first_layer import BlockShard, GroupedShard
from nunn.backends.cpu.group_lists import GroupLists, plan_group_lists
from nunn.backends.cpu.layers import LayerShard, NarrowShard, Update
from nunn.backends.cpu.program import BLOCK_SIZE, Opcode, Schedule, Source, trace_formula
from nunn.backends.cpu.target import GROUP_SIZE, LINE_FLOATS, round_up
from nunn.backends.cpu.tiling import is_worth_masking
from nunn.backends.cpu.weights import PackedWeights, split_hidden_layers, split_range, to_slice
from nunn.core.activations import ACTIVATIONS
from nunn.core.arrays import Array
from nunn.core.augmentation import FIELD_SIZE
from nunn.core.tracing import uses_variable


class InputSpec(NamedTuple):
    dtype: np.dtype
    kernel: FirstLayer
    image_shape: tuple[int, int] | None = None  # Set to distort the images with `elastic_key`.
    elastic_key: Array | None = None
    background: Array | None = None  # See `kernels.groups`.


class _Values(NamedTuple):
    pre_activations: Array
    activations: Array
    dropout_mask: Array | None = None


class StepPlanner:
    """Appends a forward pass, and optionally a backward pass, to the parts in `thread_group`."""

    def __init__(
        self,
        builder: ProgramBuilder,
        weights: PackedWeights,
        thread_group: Sequence[int],
        row_count: int,
        update: Update | None = None,
        dropout_keys: Array | None = None,
    ) -> None:
        self._builder, self._weights, self._group = builder, weights, thread_group
        self._row_count, self._update, self._dropout_keys = row_count, update, dropout_keys
        self._ranges = split_hidden_layers(weights.topology, len(thread_group))
        self._ranges.append((range(weights.topology[-1]),) * len(thread_group))  # Redundantly.
        # The update from a single sample is an outer product, which uses no mask.
        self._masks_columns = bool(update and (row_count > 1 or update.gradient_plane is not None))
        # By layer and thread.
        self._shards: dict[tuple[int, int], LayerShard] = {}
        self._values: dict[tuple[int, int], _Values] = {}

    def plan_forward(self, inputs: InputSpec) -> dict[int, Array]:
        """Return each thread's matrix of outputs."""
        sums = self._plan_first_layer(inputs)
        for layer in range(1, len(self._ranges)):
            sums = self._plan_later_layer(layer, sums)
        last = len(self._ranges) - 1
        return {
            thread: self._plan_activation(last, thread, sums[thread])
            for thread, _ in self._visit(last)
        }

    def plan_targets(self, has_class_indices: bool) -> Array:
        """Return a matrix with the batch's targets, for the current part."""
        targets = self._allocate(self._weights.topology[-1])
        opcode = Opcode.READ_ONE_HOT if has_class_indices else Opcode.READ_ROWS
        self._builder.emit(
            opcode, variant=Source.TARGETS, column_count=targets.shape[1], out=targets
        )
        return targets

    def plan_backward(self, cost: str, targets: dict[int, Array]) -> None:
        """The output deltas overwrite each thread's `targets`."""
        deltas, last = targets, len(self._ranges) - 1
        for thread, _ in self._visit(last):
            z, a, _ = self._values[last, thread]
            self._builder.apply_formula(
                (cost, self._weights.activations[-1]), deltas[thread], z=z, a=a
            )
        for layer in range(last, 0, -1):
            deltas = self._plan_layer_backward(layer, deltas)
            if layer > 1 and len(self._group) > 1:
                self._builder.begin_phase()
        for thread, _ in self._visit(0):
            self._shards[0, thread].plan_update(deltas[thread])

    def _plan_first_layer(self, spec: InputSpec) -> dict[int, Array]:
        builder, inputs, sums = self._builder, range(self._weights.topology[0]), {}
        images = None
        if spec.image_shape and spec.kernel != FirstLayer.BLOCKED:
            images = self._plan_distortion(spec, self._group, self._row_count, Schedule.EVERY_STEP)
        if spec.kernel == FirstLayer.GROUPED:
            operand, lists = self._plan_shared_lists(spec, images)
        for thread, neurons in self._visit(0):
            arguments = builder, self._weights, 0, inputs, neurons, self._update
            shard: LayerShard
            if spec.kernel == FirstLayer.GROUPED:
                shard = GroupedShard(*arguments, lists=lists)
            elif spec.kernel == FirstLayer.BLOCKED:
                operand, lists = self._plan_block_lists(spec, len(neurons))
                shard = BlockShard(*arguments, lists=lists)
            else:
                operand, shard = Operand(self._plan_rows(inputs, images)), LayerShard(*arguments)
                if spec.kernel == FirstLayer.MASKED:
                    operand = builder.mask_nonzeros(operand.matrix, self._masks_columns)
            self._shards[0, thread] = shard
            sums[thread] = shard.plan_forward(operand, self._row_count)
        return sums

    def _plan_shared_lists(
        self, spec: InputSpec, images: Array | None
    ) -> tuple[Operand, GroupLists]:
        """The threads divide the inputs to list, and then all read the whole lists."""
        builder, is_shared, columns = self._builder, len(self._group) > 1, {}
        spans = split_range(range(self._weights.topology[0]), len(self._group), GROUP_SIZE)
        for builder.part_index, span in zip(self._group, spans, strict=False):
            # Pixels stay bytes, which keeps the batch in the cache.
            columns[builder.part_index] = matrix = (
                self._plan_rows(span, dtype=spec.dtype)
                if images is None
                else images[:, to_slice(span)]
            )
        width = len(self._ranges[0][0])
        lists = plan_group_lists(
            builder, columns, spec.background, width, Schedule.EVERY_STEP, is_shared
        )
        if is_shared:
            builder.begin_phase()
        return Operand(matrix), lists

    def _plan_block_lists(self, spec: InputSpec, neuron_count: int) -> tuple[Operand, GroupLists]:
        """Each thread has its own copy, since sharing would need a barrier in every step."""
        builder, start, images = self._builder, Schedule.BLOCK_START, None
        if spec.image_shape:
            images = self._plan_distortion(spec, [builder.part_index], BLOCK_SIZE, start)
        matrix = self._plan_rows(range(self._weights.topology[0]), images, schedule=start)
        columns, width = {builder.part_index: matrix}, max(neuron_count, BLOCK_SIZE)
        lists = plan_group_lists(builder, columns, spec.background, width, start, is_shared=False)
        return Operand(matrix), lists

    def _plan_rows(
        self,
        columns: range,
        images: Array | None = None,
        dtype: DTypeLike = np.float32,
        schedule: Schedule = Schedule.EVERY_STEP,
    ) -> Array:
        """Return a copy of `columns` of the inputs, or of the distorted `images`."""
        row_count = BLOCK_SIZE if schedule == Schedule.BLOCK_START else self._row_count
        padded = self._builder.arena.allocate_matrix(
            row_count, len(columns) + GROUP_SIZE, dtype=dtype
        )
        self._builder.emit(
            Opcode.READ_ROWS,
            schedule,
            variant=Source.INPUTS if images is None else Source.OPERAND,
            first_column=columns.start,
            column_count=len(columns),
            out=padded,
            a=images,
        )
        return padded[:, : len(columns)]

    def _plan_distortion(
        self, spec: InputSpec, parts: Sequence[int], row_count: int, schedule: Schedule
    ) -> Array:
        assert spec.image_shape
        builder, arena, (height, width) = self._builder, self._builder.arena, spec.image_shape
        pixel_count = self._weights.topology[0]
        images = arena.allocate_matrix(row_count, pixel_count + LINE_FLOATS, dtype=np.uint8)
        padded_shape = height + 4, round_up(width + 3, LINE_FLOATS)
        for shard_index, builder.part_index in enumerate(parts):
            builder.emit(
                Opcode.DISTORT_IMAGES,
                schedule,
                out=images,
                a=spec.elastic_key,
                b=arena.allocate(*padded_shape, dtype=np.uint8),
                c=arena.allocate(*padded_shape, dtype=np.int32),
                scratch=arena.allocate(round_up(FIELD_SIZE, LINE_FLOATS)),
                mask=arena.allocate_matrix(4, pixel_count + LINE_FLOATS),
                shard_index=shard_index,
                shard_count=len(parts),
            )
        if len(parts) > 1:
            builder.begin_phase()
        return images[:, :pixel_count]

    def _plan_later_layer(self, layer: int, previous_sums: dict[int, Array]) -> dict[int, Array]:
        builder, neurons, sums = self._builder, range(self._weights.topology[layer + 1]), {}
        for thread, inputs in self._visit(layer - 1):
            activations = self._plan_activation(layer - 1, thread, previous_sums[thread])
            if self._dropout_keys is not None:
                activations = self._plan_dropout(layer - 1, thread, self._dropout_keys[layer - 1])
            operand = self._mask_if_sparse(
                activations, layer - 1, len(neurons), self._masks_columns
            )
            shard_class = NarrowShard if self._weights.is_narrow[layer] else LayerShard
            shard = shard_class(builder, self._weights, layer, inputs, neurons, self._update)
            self._shards[layer, thread] = shard
            sums[thread] = shard.plan_forward(operand, self._row_count)
        if len(self._group) == 1:
            return sums
        partial_sums = builder.arena.allocate_matrix(2, len(sums), self._row_count, len(neurons))
        odd_offset = partial_sums.strides[0]
        for thread, _ in self._visit(layer - 1):
            builder.add_matrices(partial_sums[0, thread], sums[thread][None], out_offset=odd_offset)
        builder.begin_phase()
        for thread, span in self._visit(layer):
            sums[thread] = self._allocate(len(span))
            builder.add_matrices(
                sums[thread], partial_sums[0, :, :, to_slice(span)], terms_offset=odd_offset
            )
        return sums

    def _plan_activation(self, layer: int, thread: int, z: Array) -> Array:
        activation = self._weights.activations[layer]
        a = self._allocate(z.shape[1]) if self._update and _needs_pre_activations(activation) else z
        self._builder.apply_formula(("forward", activation), a, z=z)
        self._values[layer, thread] = _Values(z, a)
        return a

    def _plan_dropout(self, layer: int, thread: int, key: Array) -> Array:
        span, values = self._ranges[layer][thread], self._values[layer, thread]
        mask, result = self._allocate(len(span)), self._allocate(len(span))
        self._builder.emit(
            Opcode.DRAW_DROPOUT_MASKS,
            out=mask,
            column_count=len(span),
            a=key,
            first_column=span.start,
        )
        self._builder.apply_formula(("multiply",), result, a=values.activations, b=mask)
        self._values[layer, thread] = values._replace(dropout_mask=mask)
        return result

    def _plan_layer_backward(self, layer: int, deltas: dict[int, Array]) -> dict[int, Array]:
        """Return the previous layer's deltas, which are computed before this layer's update."""
        previous, results = layer - 1, {}
        shared = self._allocate(self._weights.topology[layer]) if previous else None
        for thread, span in self._visit(previous):
            shard = self._shards[layer, thread]
            z, a, dropout_mask = self._values[previous, thread]
            gradient = shard.plan_input_gradient(
                self._mask_if_sparse(deltas[thread], layer, len(span))
            )
            if dropout_mask is not None:
                self._builder.apply_formula(("multiply",), gradient, b=dropout_mask)
            results[thread] = gradient if shared is None else shared[:, to_slice(span)]
            name = "backward", self._weights.activations[previous]
            self._builder.apply_formula(name, results[thread], z=z, a=a, b=gradient)
            shard.plan_update(deltas[thread])
        return results if shared is None else dict.fromkeys(range(len(self._group)), shared)

    def _mask_if_sparse(
        self, matrix: Array, layer: int, product_width: int, is_transposed: bool = False
    ) -> Operand:
        if _has_zero_region(self._weights.activations[layer]) and is_worth_masking(
            matrix.shape[1], product_width
        ):
            return self._builder.mask_nonzeros(matrix, is_transposed)
        return Operand(matrix)

    def _visit(self, layer: int) -> Iterator[tuple[int, range]]:
        """Yield each thread that has neurons in `layer`, and make its part the current one."""
        for thread, span in enumerate(self._ranges[layer]):
            self._builder.part_index = self._group[thread]
            yield thread, span

    def _allocate(self, column_count: int) -> Array:
        return self._builder.arena.allocate_matrix(self._row_count, column_count)


@cache
def _needs_pre_activations(activation: str) -> bool:
    return uses_variable(trace_formula("backward", activation), "z")


@cache
def _has_zero_region(activation: str) -> bool:
    """Whether, as with ReLU, many activations and deltas are exactly 0."""
    return not ACTIVATIONS[activation].forward(-np.ones(1)).any()
