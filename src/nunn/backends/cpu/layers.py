"""The products of one layer, for one thread's shard of its weights."""

from typing import Any, NamedTuple

import numpy as np

from nunn.backends.cpu import tiling
from nunn.backends.cpu.builder import Operand, ProgramBuilder
from nunn.backends.cpu.program import WORD_BITS, Opcode
from nunn.backends.cpu.target import PANEL_WIDTH, round_up
from nunn.backends.cpu.weights import PackedWeights, Panel, limit_width, to_slice
from nunn.core.arrays import Array


class Update(NamedTuple):
    """What to do with a gradient."""

    optimizer: int  # An index into `OPTIMIZERS`.
    gradient_plane: Array | None = None  # If set, it is accumulated there instead of applied.
    is_lazy: bool = False  # Whether updates without a gradient may be deferred.


class LayerShard:
    """The weights from the range `inputs` to the range `neurons`, with dense or masked products."""

    def __init__(
        self,
        builder: ProgramBuilder,
        weights: PackedWeights,
        layer: int,
        inputs: range,
        neurons: range,
        update: Update | None,
    ) -> None:
        self.builder, self.weights, self.update = builder, weights, update
        self.inputs, self.neurons, self.plane = inputs, neurons, weights.planes[0]
        self.panels = [panel for panel in weights.panels[layer] if panel.neurons.start in neurons]
        # Of the shards that sum into the same neurons, the last one owns the biases.
        owns_biases = inputs.stop == weights.topology[layer]
        self.biases = [
            panel
            for panel in weights.biases[layer]
            if owns_biases and panel.neurons.start in neurons
        ]
        self.prefetching_panel = None if layer else self.panels[0]

    def plan_forward(self, operand: Operand, row_count: int) -> Array:
        """Return the matrix of this shard's weighted sums."""
        self.operand = operand
        sums = self.builder.arena.allocate_matrix(row_count, len(self.neurons))
        for panel in self.panels:
            out, initial = self.slice_columns(sums, panel), self.get_biases(panel)
            rows = panel.view(self.plane)[self.inputs.start :]
            for depth in limit_width(range(len(self.inputs)), tiling.get_max_depth()):
                self.builder.multiply(out, operand, depth, rows[depth.start :], initial)
                initial = out
        return sums

    def plan_input_gradient(self, deltas: Operand) -> Array:
        """Return the matrix deltas · weightsᵀ."""
        gradient = self.builder.arena.allocate_matrix(len(deltas.matrix), len(self.inputs))
        if len(gradient) > tiling.MAX_DOT_ROW_COUNT:
            self._plan_transposed_product(gradient, deltas)
            return gradient
        for index, panel in enumerate(self.panels):
            a, b = self.slice_columns(deltas.matrix, panel), panel.view(self.plane)
            self.builder.multiply_rows(
                gradient, a, b[self.inputs.start :], gradient if index else None
            )
        return gradient

    def _plan_transposed_product(self, gradient: Array, deltas: Operand) -> None:
        builder, panel_count = self.builder, max(1, tiling.get_max_depth() // PANEL_WIDTH)
        pieces = limit_width(self.inputs, PANEL_WIDTH)
        max_depth = sum(round_up(len(panel.neurons)) for panel in self.panels[:panel_count])
        buffer = builder.arena.allocate(max_depth * round_up(len(pieces[0])))
        for piece in pieces:
            transposed = buffer[: max_depth * round_up(len(piece))].reshape(max_depth, -1)
            out = gradient[:, to_slice(piece, self.inputs.start)]
            for first in range(0, len(self.panels), panel_count):
                panels = self.panels[first : first + panel_count]
                depth = range(panels[0].neurons.start, panels[-1].neurons.stop)
                for panel in panels:
                    builder.emit(
                        Opcode.TRANSPOSE_MATRIX,
                        row_count=len(piece),
                        column_count=len(panel.neurons),
                        out=transposed[panel.neurons.start - depth.start :],
                        a=panel.view(self.plane)[piece.start :],
                    )
                builder.multiply(out, deltas, depth, transposed, out if first else None)

    def plan_update(self, deltas: Array) -> None:
        self.plan_weight_update(deltas)
        # A bias is the weight of an input that is always 1.
        ones = Operand(np.ndarray((len(deltas), 1), np.float32, self.builder.one, strides=(0, 0)))
        for panel in self.biases:
            self.plan_gradient(
                panel, range(1), ones, self.slice_columns(deltas, panel), is_bias=True
            )

    def plan_weight_update(self, deltas: Array) -> None:
        plane_count = tiling.count_prefetched_planes(self.weights.planes, self.weights.shard_count)
        for panel in reversed(self.panels):  # The last panels are still in the cache.
            self.plan_gradient(
                panel,
                self.inputs,
                self.operand,
                self.slice_columns(deltas, panel),
                prefetched_plane_count=plane_count,
            )

    def get_biases(self, panel: Panel) -> Array | None:
        for biases in self.biases:
            if panel.neurons.start in biases.neurons:
                return biases.view(self.plane)[0, panel.neurons.start - biases.neurons.start :]
        return None

    def slice_columns(self, matrix: Array, panel: Panel) -> Array:
        return matrix[:, to_slice(panel.neurons, self.neurons.start)]

    def describe_update(self, panel: Panel) -> dict[str, Any]:
        assert self.update
        return {
            "variant": self.update.optimizer,
            "plane_stride": self.weights.planes.strides[0],
            "prefetches_inputs": panel is self.prefetching_panel,
        }

    def plan_gradient(
        self, panel: Panel, rows: range, operand: Operand, right: Array, **fields: Any
    ) -> None:
        assert self.update
        builder = self.builder
        if (plane := self.update.gradient_plane) is not None:
            out = panel.view(plane)[to_slice(rows)]
            builder.multiply_transposed(
                Opcode.MULTIPLY_MATRICES, out, operand, right, accumulates=True
            )
            return
        out = panel.view(self.plane)[to_slice(rows)]
        fields |= self.describe_update(panel)
        if len(right) == 1:
            builder.emit(
                Opcode.UPDATE_WITH_OUTER_PRODUCT,
                row_count=len(rows),
                out=out,
                a=operand.matrix,
                b=right,
                **fields,
            )
            return
        max_depth = WORD_BITS if operand.mask else tiling.GRADIENT_DEPTH_BLOCK
        height = tiling.choose_strip_height(len(out), out.shape[1], len(right) > max_depth)
        fields["scratch"] = builder.get_scratch(height * out.shape[1])
        builder.multiply_transposed(
            Opcode.UPDATE_WITH_PRODUCT, out, operand, right, strip_height=height, **fields
        )


class NarrowShard(LayerShard):
    """A layer with few neurons, whose panels have a row per neuron."""

    def __init__(
        self,
        builder: ProgramBuilder,
        weights: PackedWeights,
        layer: int,
        inputs: range,
        *others: Any,
    ) -> None:
        super().__init__(builder, weights, layer, inputs, *others)
        self.panels = [panel for panel in weights.panels[layer] if panel.neurons.start in inputs]

    def plan_forward(self, operand: Operand, row_count: int) -> Array:
        self.operand = operand
        sums = self.builder.arena.allocate_matrix(row_count, len(self.neurons))
        initial = self.biases[0].view(self.plane)[0] if self.biases else None
        for panel in self.panels:
            inputs = self._slice_inputs(operand.matrix, panel)
            self.builder.multiply_rows(sums, inputs, panel.view(self.plane), initial)
            initial = sums
        return sums

    def plan_input_gradient(self, deltas: Operand) -> Array:
        gradient = self.builder.arena.allocate_matrix(len(deltas.matrix), len(self.inputs))
        for panel in self.panels:
            out = self._slice_inputs(gradient, panel)
            self.builder.multiply(out, deltas, self.neurons, panel.view(self.plane), None)
        return gradient

    def plan_weight_update(self, deltas: Array) -> None:
        for panel in self.panels:
            self.plan_gradient(
                panel, self.neurons, Operand(deltas), self._slice_inputs(self.operand.matrix, panel)
            )

    def _slice_inputs(self, matrix: Array, panel: Panel) -> Array:
        return matrix[:, to_slice(panel.neurons, self.inputs.start)]
