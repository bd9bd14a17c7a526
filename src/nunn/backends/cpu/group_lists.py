"""Plans the lists of non-zero input groups that `kernels.groups` traverses."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nunn.backends.cpu.builder import ProgramBuilder, describe_matrix
from nunn.backends.cpu.program import (
    ENTRY_BYTES,
    LIST_UNROLL_COUNT,
    WORD_BITS,
    Matrix,
    Opcode,
    Schedule,
)
from nunn.backends.cpu.target import GROUP_SIZE
from nunn.core.arrays import Array


class GroupLists(NamedTuple):
    starts: Matrix  # The `mask` of the kernels.
    group_count: int
    row_width: int  # The lists hold byte offsets, so all matrices that they index are this wide.
    has_background: bool


def plan_group_lists(
    builder: ProgramBuilder,
    columns_by_part: Mapping[int, Array],
    background: Array | None,
    row_width: int,
    schedule: Schedule,
    is_shared: bool,
) -> GroupLists:
    """Each part lists its own columns of the batch; they are consecutive, in whole groups.

    Shared lists alternate between two buffers, so that one thread can write the next step's while
    another still reads this step's.
    """
    arena, matrices = builder.arena, list(columns_by_part.values())
    row_count, has_background = len(matrices[0]), background is not None
    word_count = -(-row_count // WORD_BITS)
    group_counts = [-(-matrix.shape[1] // GROUP_SIZE) for matrix in matrices]
    starts = arena.allocate(1 + is_shared, sum(group_counts), word_count + 1, dtype=np.int64)
    odd_offset, first_group = is_shared * starts.strides[0], 0
    for builder.part_index, inputs, group_count in zip(
        columns_by_part, matrices, group_counts, strict=True
    ):
        if background is None:
            own_background = builder.get_zeros(inputs.shape[1] + WORD_BITS)
        else:
            own_background = background[GROUP_SIZE * first_group :]
        size = ENTRY_BYTES * ((row_count + 1) * group_count + LIST_UNROLL_COUNT)
        entries = arena.allocate(1 + is_shared, size, dtype=np.uint8)
        builder.emit(
            Opcode.LIST_GROUPS,
            schedule,
            row_count=group_count,
            depth=word_count,
            out=arena.allocate_matrix(1, row_width),
            a=inputs,
            b=builder.mask_columns(inputs, own_background, schedule),
            c=own_background,
            has_background=has_background,
            mask=describe_matrix(starts[0, first_group:], odd_offset),
            scratch=entries,
            plane_stride=is_shared * size,
        )
        first_group += group_count
    return GroupLists(
        describe_matrix(starts[0], odd_offset), first_group, row_width, has_background
    )
