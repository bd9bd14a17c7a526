"""Sums of metrics that the kernels accumulate while they compute the outputs."""

from typing import Any

import numpy as np

from nunn.backends.cpu.builder import ProgramBuilder
from nunn.backends.cpu.program import LOSS_TERMS, Opcode
from nunn.backends.cpu.target import LINE_FLOATS, round_up
from nunn.core.arrays import Array
from nunn.core.losses import LOSSES
from nunn.core.metrics import MetricSpec, MetricSums


class MetricAccumulator:
    """Each part has its own sums, so the totals do not depend on which thread executes it."""

    def __init__(
        self, builder: ProgramBuilder, spec: MetricSpec, output_count: int, has_class_indices: bool
    ) -> None:
        self._builder, self._spec, self._has_class_indices = builder, spec, has_class_indices
        self._divisors = {
            name: LOSSES[name].get_divisor(spec.output_activation, output_count)
            for name in spec.loss_names
        }
        # By part: a vector of sums per loss, then the error count, then a gap between parts.
        self._sums = builder.arena.allocate(
            builder.part_count, len(self._divisors) + 2, LINE_FLOATS, dtype=float
        )
        self._residuals = builder.arena.allocate(
            builder.part_count, 2, round_up(output_count, LINE_FLOATS), dtype=float
        )[..., :output_count]
        self._zero_residuals = np.zeros((2, output_count))

    def plan(
        self, outputs: Array, targets: Array, shard_index: int = 0, shard_count: int = 1
    ) -> None:
        """Append the operations to the builder's current part."""
        builder, sums = self._builder, self._sums[self._builder.part_index]
        shard = {"shard_index": shard_index, "shard_count": shard_count}
        fields: dict[str, Any] = {
            "a": outputs,
            "b": targets,
            "column_count": outputs.shape[1],
            **shard,
        }
        for name, out in zip(self._divisors, sums, strict=False):
            variant = LOSS_TERMS.index((name, self._spec.output_activation))
            builder.emit(Opcode.SUM_LOSSES, variant=variant, out=out, **fields)
        if self._spec.is_regression:
            builder.emit(Opcode.SUM_RESIDUALS, out=self._residuals[builder.part_index], **fields)
        else:
            opcode = (
                Opcode.COUNT_CLASS_ERRORS if self._has_class_indices else Opcode.COUNT_LABEL_ERRORS
            )
            builder.emit(opcode, out=sums[len(self._divisors)], **fields)

    def reset(self) -> None:
        self._sums.fill(0)
        if self._spec.is_regression:
            self._residuals.fill(0)

    def read(self, sample_count: int) -> MetricSums:
        totals = np.add.reduce(self._sums, (0, 2)).tolist()
        losses = {
            name: total / divisor
            for (name, divisor), total in zip(self._divisors.items(), totals, strict=False)
        }
        residuals = (
            np.add.reduce(self._residuals) if self._spec.is_regression else self._zero_residuals
        )
        return MetricSums(sample_count, int(totals[len(losses)]), losses, residuals)
