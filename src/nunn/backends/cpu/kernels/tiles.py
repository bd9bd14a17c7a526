"""The inner loops of out = c + a · b. A tile of out stays in registers for the whole depth.

All tiles sum in the order of the depth, so a row's result does not depend on the tile it is in.
"""

from collections.abc import Sequence

from nunn.backends.cpu.kernels.ir import (
    FLOAT,
    FLOATS,
    I64,
    Record,
    Value,
    Variable,
    function,
    loop,
    loop_set_bits,
    maximum,
    to_value,
)
from nunn.backends.cpu.program import WORD_BITS
from nunn.backends.cpu.target import DOT_TILE_WIDTH, LANES, VECTOR_BYTES

Tile = list[list[Variable]]


def load_vectors(address: Value, width: int) -> list[Value]:
    return [(address + VECTOR_BYTES * index).load() for index in range(width)]


def store_vectors(address: Value, vectors: Sequence[Variable]) -> None:
    for index, vector in enumerate(vectors):
        (address + VECTOR_BYTES * index).store(vector.value)


def create_zero_tile(height: int, width: int) -> Tile:
    return [[Variable(0, FLOATS) for _ in range(width)] for _ in range(height)]


def add_outer_product(tile: Tile, factor_addresses: Sequence[Value], row_address: Value) -> None:
    """Each vector of the row is loaded once and serves every row of the tile."""
    vectors = load_vectors(row_address, len(tile[0]))
    for address, accumulators in zip(factor_addresses, tile, strict=True):
        factor = address.load(FLOAT).broadcast()
        for accumulator, vector in zip(accumulators, vectors, strict=True):
            accumulator.value += factor * vector


@function
def multiply_dense_tiles(
    product: Record,
    top: Value,
    bottom: Value,
    left: Value,
    right: Value,
    *,
    height: int,
    width: int,
) -> Value:
    """Cover vectors `left` to `right` of a `program.Product` with whole tiles, from row `top` to
    at most `bottom`. Return the first row that is not covered."""
    a, b, depth = product.a, product.b, product.depth
    bottom -= (bottom - top) % height
    for first_row in loop(top, bottom, height):
        rows = [first_row + index for index in range(height)]
        for offset in loop(left * VECTOR_BYTES, right * VECTOR_BYTES, width * VECTOR_BYTES):
            tile = [
                list(map(Variable, load_vectors(product.c[row] + offset, width))) for row in rows
            ]
            for k in loop(depth):
                add_outer_product(tile, [a[row] + k * a.step for row in rows], b[k] + offset)
            for row, accumulators in zip(rows, tile, strict=True):
                store_vectors(product.out[row] + offset, accumulators)
    return bottom


@function
def multiply_masked_rows(product: Record, row_count: Value, *, width: int) -> None:
    """Visit only the elements of a whose bit is set in `product.mask`."""
    a, mask = product.a, product.mask
    for row in loop(row_count):
        accumulators = list(map(Variable, load_vectors(product.c[row], width)))
        for first in loop(0, product.depth, WORD_BITS):
            bits = (mask[row] + first // WORD_BITS * mask.step).load(I64)
            within_depth = to_value(-1) >> maximum(first + WORD_BITS - product.depth, 0)
            factors, b_rows = a[row] + first * a.step, product.b[first]
            for k in loop_set_bits(bits & within_depth):
                add_outer_product(
                    [accumulators], [factors + k * a.step], b_rows + k * product.b.stride
                )
        store_vectors(product.out[row], accumulators)


@function
def compute_dot_tiles(op: Record, top: Value, bottom: Value, *, height: int) -> None:
    """out = c + a · bᵀ for rows `top` to `bottom`, with vectors along the depth."""
    for first_row in loop(top, bottom, height):
        rows = [first_row + index for index in range(height)]
        for column in loop(0, op.column_count, DOT_TILE_WIDTH):
            tile = create_zero_tile(height, DOT_TILE_WIDTH)
            for offset in loop(0, 4 * op.depth, VECTOR_BYTES):
                vectors = [(op.a[row] + offset).load() for row in rows]
                for index in range(DOT_TILE_WIDTH):
                    factor = (op.b[column + index] + offset).load()
                    for accumulators, vector in zip(tile, vectors, strict=True):
                        accumulators[index].value += factor * vector
            for row, accumulators in zip(rows, tile, strict=True):
                sums = _sum_lanes(*(accumulator.value for accumulator in accumulators))
                (op.out[row] + 4 * column).store(sums + (op.c[row] + 4 * column).load(sums.type))


def _sum_lanes(a: Value, b: Value, c: Value, d: Value) -> Value:
    """Return the four vectors' sums. Shuffles within 128 bits are cheap, so those come first."""

    def add_pairs(first: Value, second: Value) -> Value:
        evens = [lane // 4 * 4 + lane % 2 * 2 + LANES * (lane // 2 % 2) for lane in range(LANES)]
        return first.shuffle(evens, second) + first.shuffle([lane + 1 for lane in evens], second)

    sums = add_pairs(add_pairs(a, b), add_pairs(c, d))
    first, *others = (sums.shuffle(range(lane, lane + 4)) for lane in range(0, LANES, 4))
    return sum(others, first)
