"""Kernels that gather, copy, add and transpose matrices."""

from collections.abc import Iterator

from llvmlite import ir

from nunn.backends.cpu.kernels.ir import (
    FLOAT,
    FLOATS,
    I8,
    I32,
    Record,
    Value,
    Variable,
    call_intrinsic,
    function,
    loop,
    loop_while,
    minimum,
    select,
    switch,
    to_value,
    when,
)
from nunn.backends.cpu.program import BATCH_ROWS, BLOCK_ROWS, Source
from nunn.backends.cpu.target import CACHE_LINE_BYTES, LANES, VECTOR_BYTES
from nunn.core.arrays import PIXEL_MAX

PREFETCH_ROW_DISTANCE = 6  # Shuffled rows come from main memory.
RECIPROCAL_HIGH = 257 / 2**16  # The leading bits of 1 / 255; its product with a pixel is exact.


def resolve_count(count: Value, work: Record) -> Value:
    return select(
        count == BATCH_ROWS, work.row_count, select(count == BLOCK_ROWS, work.block_row, count)
    )


def loop_shard_rows(op: Record, work: Record) -> Iterator[Value]:
    """Loop over this operation's shard of the rows of the batch."""
    return loop(*(work.row_count * (op.shard_index + i) // op.shard_count for i in (0, 1)))


def get_sample_index(call: Record, position: Value) -> Value:
    index = Variable(position)
    with when(call.order != 0):
        index.value = (call.order + 4 * position).load_int32()
    return index.value


def prefetch_bytes(address: Value, size: Value) -> None:
    """Start to fetch `size` bytes into the L2 cache."""
    flags = [to_value(flag, I32) for flag in (0, 2, 1)]  # For reading, medium locality, as data.
    for line in loop(address & -CACHE_LINE_BYTES, address + size, CACHE_LINE_BYTES):
        call_intrinsic("llvm.prefetch.p0", ir.VoidType(), line.to_pointer(I8), *flags)


def prefetch_sample(call: Record, matrix: Record, position: Value) -> None:
    with when((call.order != 0) & (position < call.sample_count)):
        prefetch_bytes(matrix[get_sample_index(call, position)], matrix.stride)


def prefetch_next_batch(
    op: Record, call: Record, work: Record, row: Variable, done: Value, total: Value
) -> None:
    """Advance `row` through the next batch in step with a loop that has `done` of `total`."""
    goal = op.prefetches_inputs * done * work.row_count
    for _ in loop_while(lambda: row.value * total < goal):
        prefetch_sample(call, call.inputs, work.position + work.row_count + row.value)
        row.value += 1


def scale_pixels(pixels: Value) -> Value:
    """Return the correctly rounded pixel / 255, without a division."""
    return pixels * RECIPROCAL_HIGH + pixels * (1 / PIXEL_MAX - RECIPROCAL_HIGH)


@function
def copy_bytes(out: Value, source: Value, size: Value) -> None:
    """Copy without accessing memory past either end. The last vector overlaps the others."""
    limit = None
    for width in (width for width in (64, 32, 16, 4, 1) if width <= VECTOR_BYTES):
        with when((size >= width) if limit is None else (size >= width) & (size < limit)):
            for offset in loop(0, size, width):
                start = minimum(offset, size - width)
                (out + start).store((source + start).load(ir.VectorType(I8, width)))
        limit = width


def read_rows(op: Record, call: Record, work: Record) -> None:
    """out = the batch's rows of the `Source` in `variant`, from `first_column` on.

    Pixels are converted for a float out.
    """
    sources = {Source.INPUTS: call.inputs, Source.TARGETS: call.targets, Source.OPERAND: op.a}
    base = Variable(0)
    for matrix in switch(op.variant, {int(key): value for key, value in sources.items()}):
        base.value = matrix.base
    source, count = Record(op.a.layout, base.value, is_constant=True), op.column_count
    for row in loop(work.row_count):
        index = Variable(row)
        with when(op.variant != Source.OPERAND):
            prefetch_sample(call, source, work.position + row + PREFETCH_ROW_DISTANCE)
            index.value = get_sample_index(call, work.position + row)
        first = source[index.value] + op.first_column * source.step
        with when(source.step == op.out.step):
            copy_bytes(op.out[row], first, count * source.step)
        with when(source.step != op.out.step):
            for start, stop, width in (0, count & -LANES, LANES), (count & -LANES, count, 1):
                for column in loop(start, stop, width):
                    pixels = (first + column).load(ir.VectorType(I8, width))
                    values = scale_pixels(pixels.convert("uitofp", FLOAT))
                    (op.out[row] + 4 * column).store(values)


def read_one_hot(op: Record, call: Record, work: Record) -> None:
    """out = the one-hot rows of the batch's class indices."""
    for row in loop(work.row_count):
        prefetch_sample(call, call.targets, work.position + work.row_count + row)
        class_index = call.targets[get_sample_index(call, work.position + row)].load_int32()
        for column in loop(0, op.column_count, LANES):
            is_hot = column.count_up(LANES) == class_index.cast("trunc", I32)
            (op.out[row] + 4 * column).store(select(is_hot, to_value(1, FLOATS), 0))


def write_outputs(op: Record, call: Record, work: Record) -> None:
    """The batch's rows of `call.outputs` = a."""
    for row in loop(work.row_count):
        copy_bytes(call.outputs[work.position + row], op.a[row], 4 * op.column_count)


def add_matrices(op: Record, call: Record, work: Record) -> None:
    """out = the sum of `depth` matrices like a, which are `plane_stride` bytes apart.

    On odd steps, out and a are offset by their `step`. With this double buffering a part can
    publish its next partial sums while another still reads the previous ones.
    """
    is_odd = work.step & 1
    for row in loop(resolve_count(op.row_count, work)):
        out, first = op.out[row] + is_odd * op.out.step, op.a[row] + is_odd * op.a.step
        for offset in loop(0, 4 * op.column_count, VECTOR_BYTES):
            total = Variable((first + offset).load())
            for index in loop(1, op.depth):
                total.value += (first + index * op.plane_stride + offset).load()
            (out + offset).store(total.value)


def transpose_matrix(op: Record, call: Record, work: Record) -> None:
    """out = aᵀ, in square blocks of vectors, by swapping ever smaller off-diagonal sub-blocks."""
    for top in loop(0, op.row_count, LANES):
        for left in loop(0, op.column_count, LANES):
            rows = [(op.a[top + row] + 4 * left).load() for row in range(LANES)]
            for size in (size for size in (8, 4, 2, 1) if size < LANES):
                upper = [LANES + lane - size if lane & size else lane for lane in range(LANES)]
                lower = [LANES + lane if lane & size else lane + size for lane in range(LANES)]
                for row in (row for row in range(LANES) if not row & size):
                    first, second = rows[row], rows[row + size]
                    rows[row], rows[row + size] = (
                        first.shuffle(lanes, second) for lanes in (upper, lower)
                    )
            for row, vector in enumerate(rows):
                (op.out[left + row] + 4 * top).store(vector)
