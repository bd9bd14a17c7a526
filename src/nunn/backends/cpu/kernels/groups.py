"""The first layer's sparse products, over groups of three adjacent inputs.

Adjacent pixels tend to be zero together. Each group has a list with an entry per sample in which
any of its inputs is non-zero: the three values, and the byte offset of that sample's row. The
group's weights, or its gradient, stay in registers while the list is traversed. So each vector
that is loaded serves three FMAs, and one index serves both the forward and the backward pass.

`mask[group, word]` is the address of the group's first entry from row 64 * word on, and
`mask[group, -1]` that of its list's end. On odd steps, `mask` is offset by its `step`.

Standardised images have no zeros, but each column has a constant background. The lists then hold
the differences from it, and the background itself as one more sample, in `BACKGROUND_ROW`: its
product is added to every row, and its delta is the sum of all deltas.
"""

import operator
from collections.abc import Iterator
from functools import reduce

from llvmlite import ir

from nunn.backends.cpu.kernels.ir import (
    FLOAT,
    FLOATS,
    I1,
    I8,
    I32,
    I64,
    Record,
    Value,
    Variable,
    emit,
    function,
    loop,
    maximum,
    minimum,
    select,
    switch,
    switch_count,
    when,
)
from nunn.backends.cpu.kernels.memory import prefetch_next_batch, scale_pixels
from nunn.backends.cpu.kernels.optimizers import switch_optimizer
from nunn.backends.cpu.kernels.tiles import Tile, create_zero_tile, load_vectors, store_vectors
from nunn.backends.cpu.program import BACKGROUND_ROW, ENTRY_BYTES, LIST_UNROLL_COUNT, WORD_BITS
from nunn.backends.cpu.target import GROUP_SIZE, GROUP_TILE_WIDTH, VECTOR_BYTES

ENTRY_FLOATS, ENTRY_PIXELS = ir.VectorType(FLOAT, 4), ir.VectorType(I8, 4)
OFFSET_FIELD = 4 * GROUP_SIZE


def list_groups(op: Record, call: Record, work: Record) -> None:
    """Fill `scratch` and `mask` from the inputs a, their column mask b and their background c.

    The row offsets are for matrices with the stride of out. On odd steps, `scratch` is offset by
    `plane_stride`.
    """
    first_entry = op.scratch + (work.step & 1) * op.plane_stride
    entry = Variable(first_entry)
    for group in loop(op.row_count):
        column, starts = GROUP_SIZE * group, _get_list_starts(op, work, group)
        for word in loop(op.depth):
            (starts + 8 * word).store(entry.value)
            with when((op.has_background != 0) & (word == 0)):
                entry.value.store(column << 32 | BACKGROUND_ROW % 2**32)
                entry.value += ENTRY_BYTES
            masks = ((op.b[word] + 8 * (column + i)).load(I64) for i in range(GROUP_SIZE))
            # The words past a short batch's last row are stale.
            bits = select(word * WORD_BITS < work.row_count, reduce(operator.or_, masks), 0)
            entry.value = _store_positions(entry.value, bits, column << 32 | word * WORD_BITS)
        (starts + 8 * op.depth).store(entry.value)
    for item_size in switch(op.a.step, {1: 1, 4: 4}):
        for address in loop(first_entry, entry.value, ENTRY_BYTES):
            row, column = address.load_int32(), (address + 4).load_int32()
            if item_size == 1:
                pixels = (op.a[row] + column).load(ENTRY_PIXELS)
                address.store(scale_pixels(pixels.convert("uitofp", FLOAT)))
            else:
                inputs = (op.a[maximum(row, 0)] + 4 * column).load(ENTRY_FLOATS)
                background = (op.c.address + 4 * column).load(ENTRY_FLOATS)
                address.store(select(row == BACKGROUND_ROW, background, inputs - background))
            (address + OFFSET_FIELD).store((row * op.out.stride).cast("trunc", I32))


def _store_positions(begin: Value, bits: Value, origin: Value) -> Value:
    """Begin an entry with origin + index for each set bit, and return the end of those entries.

    Surplus entries are overwritten later; the fixed count makes the loop more predictable.
    """
    end, remaining = begin + ENTRY_BYTES * emit("ctpop", bits), Variable(bits)
    for address in loop(begin, end, LIST_UNROLL_COUNT * ENTRY_BYTES):
        for index in range(LIST_UNROLL_COUNT):
            (address + index * ENTRY_BYTES).store(origin + emit("cttz", remaining.value, I1(0)))
            remaining.value &= remaining.value - 1
    return end


def sum_background_deltas(op: Record, call: Record, work: Record) -> None:
    """out = a, and its `BACKGROUND_ROW` = the sum of a's rows."""
    for offset in loop(0, 4 * op.column_count, VECTOR_BYTES):
        total = Variable(0, FLOATS)
        for row in loop(work.row_count):
            (op.out[row] + offset).store(deltas := (op.a[row] + offset).load())
            total.value += deltas
        (op.out[BACKGROUND_ROW] + offset).store(total.value)


def multiply_groups(op: Record, call: Record, work: Record) -> None:
    """out = c + inputs · b, for one tile of neurons."""
    for width in switch_count(op.tile_width, GROUP_TILE_WIDTH):
        initial = list(map(Variable, load_vectors(op.c.address, width)))
        for row in loop(work.row_count):
            store_vectors(op.out[row], initial)
        with when(op.has_background != 0):
            store_vectors(op.out[BACKGROUND_ROW], *create_zero_tile(1, width))
        word_count = (work.row_count + WORD_BITS - 1) // WORD_BITS
        # Take as many rows at a time as fit the L1 cache.
        for first_word in loop(0, word_count, op.depth_block):
            words = first_word, minimum(first_word + op.depth_block, word_count)
            for group in loop(op.row_count):
                starts = _get_list_starts(op, work, group)
                begin, end = ((starts + 8 * word).load(I64) for word in words)
                with when(begin < end):
                    with when(_is_lazy(op, call)):
                        _apply_lazy_updates(op, call, group, work.step, work.step + work.step_count)
                    weights = [
                        load_vectors(op.b[GROUP_SIZE * group + i], width) for i in range(GROUP_SIZE)
                    ]
                    for factors, address in _loop_entries(begin, end, op.out.address):
                        for index in range(width):
                            total = (address + VECTOR_BYTES * index).load()
                            for factor, row_weights in zip(factors, weights, strict=True):
                                total += factor * row_weights[index]
                            (address + VECTOR_BYTES * index).store(total)
        with when(op.has_background != 0):
            shared = load_vectors(op.out[BACKGROUND_ROW], width)
            for row in loop(work.row_count):
                for index, total in enumerate(load_vectors(op.out[row], width)):
                    (op.out[row] + VECTOR_BYTES * index).store(total + shared[index])


def update_groups(op: Record, call: Record, work: Record) -> None:
    """Update one tile of weights, b, with the gradient inputsᵀ · a."""
    for width in switch_count(op.tile_width, GROUP_TILE_WIDTH):
        for update_vector in switch_optimizer(op, call, work):
            for group in loop_updated_groups(op, call, work):
                gradient = compute_group_gradient(op, work, group, op.a.address, width)
                for address, vector in iterate_group_vectors(op, group, gradient):
                    update_vector(address, vector)


def accumulate_groups(op: Record, call: Record, work: Record) -> None:
    """b = inputsᵀ · a for a part's first chunk, and b += inputsᵀ · a for the others."""
    for width in switch_count(op.tile_width, GROUP_TILE_WIDTH):
        for group in loop(op.row_count):
            gradient = compute_group_gradient(op, work, group, op.a.address, width)
            for address, vector in iterate_group_vectors(op, group, gradient):
                address.store(select(work.is_first != 0, vector, vector + address.load()))


def flush_lazy_updates(op: Record, call: Record, work: Record) -> None:
    """Bring every group of b up to date at the end of an epoch."""
    with when(_is_lazy(op, call)):
        for group in loop(op.row_count):
            _apply_lazy_updates(op, call, group, work.step + 1, 0)


def loop_updated_groups(op: Record, call: Record, work: Record) -> Iterator[Value]:
    """Loop over the groups, except those whose update can be deferred."""
    prefetched_row, is_eager = Variable(0), emit("not_", _is_lazy(op, call))
    for group in loop(op.row_count):
        begin, end = _load_list_bounds(op, work, group)
        with when(is_eager | (begin < end)):
            prefetch_next_batch(op, call, work, prefetched_row, group + 1, op.row_count)
            yield group


def compute_group_gradient(
    op: Record, work: Record, group: Value, deltas: Value, width: int
) -> Tile:
    tile = create_zero_tile(GROUP_SIZE, width)
    begin, end = _load_list_bounds(op, work, group)
    for factors, address in _loop_entries(begin, end, deltas):
        for index, vector in enumerate(load_vectors(address, width)):
            for factor, accumulators in zip(factors, tile, strict=True):
                accumulators[index].value += factor * vector
    return tile


def iterate_group_vectors(op: Record, group: Value, tile: Tile) -> Iterator[tuple[Value, Value]]:
    """Yield each vector of `tile` with the corresponding address in b."""
    first = op.b[GROUP_SIZE * group]
    # A tile that is updated spans its whole panel, so its rows are contiguous.
    for index, accumulator in enumerate(item for row in tile for item in row):
        yield first + VECTOR_BYTES * index, accumulator.value


def _get_list_starts(op: Record, work: Record, group: Value) -> Value:
    return op.mask[group] + (work.step & 1) * op.mask.step


def _load_list_bounds(op: Record, work: Record, group: Value) -> tuple[Value, Value]:
    starts = _get_list_starts(op, work, group)
    return starts.load(I64), (starts + op.mask.stride - 8).load(I64)


def _loop_entries(begin: Value, end: Value, matrix: Value) -> Iterator[tuple[list[Value], Value]]:
    for entry in loop(begin, end, ENTRY_BYTES):
        factors = [(entry + 4 * index).load(FLOAT).broadcast() for index in range(GROUP_SIZE)]
        yield factors, matrix + (entry + OFFSET_FIELD).load_int32()


def _is_lazy(op: Record, call: Record) -> Value:
    return (op.step_counts != 0) & (call.momentum_table != 0)


def _apply_lazy_updates(
    op: Record, call: Record, group: Value, step: Value, next_count: Value | int
) -> None:
    """A group without entries has no gradient, so its updates are deferred until it is read.
    `step_counts` has the number of steps that each group has had."""
    counter = op.step_counts + 8 * group
    skipped_count = step - counter.load(I64)
    with when(skipped_count > 0):
        _apply_skipped_momentum(op, call, group, skipped_count)
    counter.store(next_count)


@function
def _apply_skipped_momentum(op: Record, call: Record, group: Value, skipped_count: Value) -> None:
    factors = call.momentum_table + 8 * minimum(skipped_count, call.momentum_table_size - 1)
    distance, decay = factors.load(FLOAT), (factors + 4).load(FLOAT)
    for weight in loop(op.b[GROUP_SIZE * group], op.b[GROUP_SIZE * (group + 1)], VECTOR_BYTES):
        velocity = (weight + op.plane_stride).load()
        weight.store(weight.load() + distance * velocity)
        (weight + op.plane_stride).store(decay * velocity)
