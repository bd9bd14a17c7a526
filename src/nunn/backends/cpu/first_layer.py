"""First layers that skip zero inputs in groups, and that train small batches in blocks."""

from functools import cached_property
from typing import Any

import numpy as np

from nunn.backends.cpu import tiling
from nunn.backends.cpu.builder import Operand
from nunn.backends.cpu.group_lists import GroupLists
from nunn.backends.cpu.layers import LayerShard
from nunn.backends.cpu.program import (
    BATCH_ROWS,
    BLOCK_ROWS,
    BLOCK_SIZE,
    COEFFICIENT_COUNT,
    Opcode,
    Schedule,
)
from nunn.backends.cpu.target import GROUP_SIZE, GROUP_TILE_WIDTH, LANES, count_vectors, round_up
from nunn.backends.cpu.weights import Panel, limit_width, to_slice
from nunn.core.arrays import Array


class GroupedShard(LayerShard):
    """See `kernels.groups`. To be trained, its panels must be at most one tile wide."""

    forward_schedule = update_schedule = Schedule.EVERY_STEP

    def __init__(self, *arguments: Any, lists: GroupLists) -> None:
        super().__init__(*arguments)
        self.lists = lists

    def plan_forward(self, operand: Operand, row_count: int) -> Array:
        sums = self.allocate_rows(row_count)
        for panel in self.panels:
            out, weights = self.slice_columns(sums, panel), panel.view(self.plane)
            self.plan_product(out, weights, self.get_biases(panel), self.step_counts.get(panel))
        return sums

    def plan_weight_update(self, deltas: Array) -> None:
        assert self.update
        # A narrower shard's deltas need the common stride, so they are copied too.
        if self.lists.has_background or deltas.strides != self.allocate_rows(0).strides:
            deltas = self.plan_background_deltas(deltas, self.allocate_rows(len(deltas)))
        if (plane := self.update.gradient_plane) is None:
            self.plan_tile_updates(Opcode.UPDATE_GROUPS, a=deltas)
            return
        for panel in self.panels:
            self.emit_tile(
                Opcode.ACCUMULATE_GROUPS, panel.view(plane), a=self.slice_columns(deltas, panel)
            )

    def plan_background_deltas(self, deltas: Array, out: Array) -> Array:
        self.builder.emit(
            Opcode.SUM_BACKGROUND_DELTAS,
            self.update_schedule,
            column_count=len(self.neurons),
            out=out,
            a=deltas,
        )
        return out

    def plan_product(
        self,
        out: Array,
        weights: Array,
        biases: Array | None = None,
        step_counts: Array | None = None,
    ) -> None:
        for tile in limit_width(range(out.shape[1]), GROUP_TILE_WIDTH):
            self.emit_tile(
                Opcode.MULTIPLY_GROUPS,
                weights[:, to_slice(tile)],
                self.forward_schedule,
                out=out[:, to_slice(tile)],
                c=self.builder.get_zeros(len(tile)) if biases is None else biases[tile.start :],
                depth_block=tiling.choose_word_block(),
                step_counts=step_counts,
                has_background=self.lists.has_background,
            )

    def plan_tile_updates(
        self,
        opcode: Opcode,
        out: Array | None = None,
        scratch: Array | None = None,
        **matrices: Array,
    ) -> None:
        for panel in reversed(self.panels):  # The last panels are still in the cache.
            weights, step_counts = panel.view(self.plane), self.step_counts.get(panel)
            operands = {name: self.slice_columns(item, panel) for name, item in matrices.items()}
            self.emit_tile(
                opcode,
                weights,
                self.update_schedule,
                out=out,
                scratch=scratch,
                step_counts=step_counts,
                **operands,
                **self.describe_update(panel),
            )
            if step_counts is not None:
                self.emit_tile(
                    Opcode.FLUSH_LAZY_UPDATES, weights, Schedule.EPOCH_END, step_counts=step_counts
                )

    def emit_tile(
        self,
        opcode: Opcode,
        weights: Array,
        schedule: Schedule = Schedule.EVERY_STEP,
        **fields: Any,
    ) -> None:
        fields |= {
            "row_count": self.lists.group_count,
            "plane_stride": self.weights.planes.strides[0],
        }
        width = count_vectors(weights.shape[1])
        self.builder.emit(
            opcode, schedule, tile_width=width, b=weights, mask=self.lists.starts, **fields
        )

    def allocate_rows(self, row_count: int, column_count: int = 0) -> Array:
        """Return a matrix that the lists can index, with a `BACKGROUND_ROW`."""
        matrix = self.builder.arena.allocate_matrix(row_count + 1, self.lists.row_width)
        return matrix[1:, : column_count or len(self.neurons)]

    @cached_property
    def step_counts(self) -> dict[Panel, Array]:
        panels = self.panels if self.update and self.update.is_lazy else []
        return {
            panel: self.builder.arena.allocate(self.lists.group_count, dtype=np.int64)
            for panel in panels
        }


class BlockShard(GroupedShard):
    """See `kernels.blocks`. The operand of `plan_forward` holds the inputs of a whole block."""

    forward_schedule, update_schedule = Schedule.BLOCK_START, Schedule.BLOCK_END

    def plan_forward(self, operand: Operand, row_count: int) -> Array:
        builder, inputs, start = self.builder, operand.matrix, Schedule.BLOCK_START
        self.products = [self.allocate_rows(BLOCK_SIZE) for _ in self.weights.planes]
        self.block_deltas = self.allocate_rows(BLOCK_SIZE)
        self.coefficients = builder.arena.allocate(2, COEFFICIENT_COUNT)
        builder.emit(Opcode.BEGIN_BLOCK, start, scratch=self.coefficients)
        for panel in self.panels:
            # The product with the weights goes first, as it applies the deferred updates.
            for out, plane, step_counts in zip(
                self.products, self.weights.planes, (self.step_counts.get(panel), None), strict=True
            ):
                self.plan_product(
                    self.slice_columns(out, panel), panel.view(plane), None, step_counts
                )
        transposed = builder.arena.allocate(
            round_up(GROUP_SIZE * self.lists.group_count), BLOCK_SIZE
        )
        builder.emit(
            Opcode.TRANSPOSE_MATRIX,
            start,
            row_count=BLOCK_SIZE,
            column_count=len(self.inputs),
            out=transposed,
            a=inputs,
        )
        gram = self.allocate_rows(BLOCK_SIZE + row_count, BLOCK_SIZE)
        self.plan_product(gram, transposed)

        sums = builder.arena.allocate_matrix(row_count, len(self.neurons))
        columns: dict[str, Any] = {"out": sums, "column_count": len(self.neurons)}
        builder.emit(
            Opcode.COMBINE_BLOCK_PRODUCTS,
            a=self.products[0],
            b=self.products[1],
            c=self.get_biases(self.panels[0]),
            mask=gram,
            scratch=self.coefficients,
            **columns,
        )
        height, width = tiling.choose_dense_tile(*sums.shape)
        builder.emit(
            Opcode.MULTIPLY_MATRICES,
            row_count=BATCH_ROWS,
            depth=BLOCK_ROWS,
            dense_depth_block=BLOCK_SIZE,
            a=gram[BLOCK_SIZE:],
            b=self.block_deltas,
            c=sums,
            tile_height=height,
            tile_width=width,
            tiled_width=count_vectors(len(self.neurons)) // width * width,
            **columns,
        )
        return sums

    def plan_weight_update(self, deltas: Array) -> None:
        assert self.update
        builder, (for_weights, for_velocity) = self.builder, self.products  # No longer needed.
        shared: dict[str, Any] = {"column_count": len(self.neurons), "scratch": self.coefficients}
        builder.emit(
            Opcode.RECORD_BLOCK_STEP,
            out=self.block_deltas,
            a=deltas,
            variant=self.update.optimizer,
            plane_stride=self.coefficients.strides[0],
            **shared,
        )
        builder.emit(
            Opcode.SCALE_BLOCK_DELTAS,
            Schedule.BLOCK_END,
            a=self.block_deltas,
            b=for_weights,
            c=for_velocity,
            **shared,
        )
        if self.lists.has_background:
            for deltas in self.products:
                self.plan_background_deltas(deltas, deltas)
        tile = builder.get_scratch(GROUP_SIZE * GROUP_TILE_WIDTH * LANES)
        self.plan_tile_updates(
            Opcode.UPDATE_BLOCK_GROUPS, tile, self.coefficients, a=for_weights, c=for_velocity
        )
