"""Bit masks of the non-zero elements of a matrix, which the sparse kernels iterate over."""

from llvmlite import ir

from nunn.backends.cpu.kernels.ir import (
    FLOAT,
    I8,
    I64,
    WIDE_FLOATS,
    Record,
    Variable,
    emit,
    loop,
    maximum,
    minimum,
    switch,
)
from nunn.backends.cpu.program import DENSITY_SCALE, WORD_BITS
from nunn.backends.cpu.target import LINE_FLOATS, VECTOR_BYTES

# By item size: the item's type, the columns per iteration, and the item's bits.
COLUMN_LAYOUTS = {1: (I8, VECTOR_BYTES, 8), 4: (FLOAT, LINE_FLOATS, 32)}


def mask_columns(op: Record, call: Record, work: Record) -> None:
    """out[word, column] = a bit per element of a that differs from c, for that word's 64 rows."""
    for item_type, lane_count, bit_count in switch(op.a.step, COLUMN_LAYOUTS):
        items, words = ir.VectorType(item_type, lane_count), ir.VectorType(I64, lane_count)
        integers = ir.VectorType(ir.IntType(bit_count), lane_count)
        for top in loop(0, work.row_count, WORD_BITS):
            bottom = minimum(top + WORD_BITS, work.row_count)
            for column in loop(0, op.column_count, lane_count):
                offset, word = bit_count // 8 * column, Variable(0, words)
                background = (op.c.address + offset).load(items)
                # Collect bits in lanes as narrow as the items, and widen them only when full.
                for first in loop(top, bottom, bit_count):
                    bits, last = Variable(0, integers), minimum(first + bit_count, bottom) - 1
                    for index in loop(last - first + 1):
                        differs = (op.a[last - index] + offset).load(items) != background
                        bits.value = bits.value + bits.value - differs.cast("sext", integers)
                    word.value |= bits.value.cast("zext", words) << first - top
                (op.out[top // WORD_BITS] + 8 * column).store(word.value)


def mask_rows(op: Record, call: Record, work: Record) -> None:
    """out[row] = a bit per non-zero float of a. Their fraction is stored at `density`."""
    count = Variable(0)
    for row in loop(work.row_count):
        for column in loop(0, op.column_count, LINE_FLOATS):
            bits = ((op.a[row] + 4 * column).load(WIDE_FLOATS) != 0).cast(
                "bitcast", ir.IntType(LINE_FLOATS)
            )
            (op.out[row] + column // 8).store(bits)
            count.value += emit("ctpop", bits.cast("zext", I64))
    op.density.store(DENSITY_SCALE * count.value // maximum(work.row_count * op.column_count, 1))
