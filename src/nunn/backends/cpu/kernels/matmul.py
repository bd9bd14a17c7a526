"""Matrix products with a dense or a bit-masked left operand."""

from nunn.backends.cpu.kernels.ir import (
    I1,
    I64,
    Record,
    Value,
    Variable,
    create_record,
    function,
    loop,
    loop_while,
    maximum,
    minimum,
    select,
    switch,
    switch_count,
    to_value,
    when,
)
from nunn.backends.cpu.kernels.memory import prefetch_bytes, prefetch_next_batch, resolve_count
from nunn.backends.cpu.kernels.optimizers import update_parameters
from nunn.backends.cpu.kernels.tiles import (
    compute_dot_tiles,
    multiply_dense_tiles,
    multiply_masked_rows,
)
from nunn.backends.cpu.program import WORD_BITS, Product
from nunn.backends.cpu.target import DENSE_TILE_HEIGHTS, DOT_TILE_HEIGHT, LANES, PANEL_WIDTH


def multiply_matrices(op: Record, call: Record, work: Record) -> None:
    """out = c + a · b. With `accumulates`, chunks after a part's first add to out instead."""
    row_count, depth = resolve_count(op.row_count, work), resolve_count(op.depth, work)
    adds_to_out = (op.accumulates != 0) & (work.is_first == 0)
    _multiply_strip(op, 0, row_count, depth, op.out.address, adds_to_out)


def multiply_rows(op: Record, call: Record, work: Record) -> None:
    """out = c + a · bᵀ."""
    split = work.row_count - work.row_count % DOT_TILE_HEIGHT
    compute_dot_tiles(op, 0, split, height=DOT_TILE_HEIGHT)
    compute_dot_tiles(op, split, work.row_count, height=1)


def update_with_product(op: Record, call: Record, work: Record) -> None:
    """Update the parameters in out with the gradient a · b, a strip of rows at a time."""
    prefetched_row = Variable(0)
    for top in loop(0, op.row_count, op.strip_height):
        row_count = minimum(op.row_count - top, op.strip_height)
        size = row_count * op.out.stride
        for plane in loop(op.prefetched_plane_count):
            prefetch_bytes(op.out[top] + plane * op.plane_stride, size)
        prefetch_next_batch(op, call, work, prefetched_row, top + row_count, op.row_count)
        _multiply_strip(op, top, row_count, work.row_count, op.scratch, to_value(0, I1))
        update_parameters(op, call, work, op.out[top], op.scratch, size)


def _multiply_strip(
    op: Record, top: Value | int, row_count: Value, depth: Value, out: Value, adds_to_out: Value
) -> None:
    is_sparse = Variable(op.density != 0)
    with when(is_sparse.value):
        is_sparse.value = op.density.load(I64) < op.max_density
    # The masked kernel loads a vector per FMA, so it takes b in blocks that fit the L1 cache.
    block = select(is_sparse.value & (row_count > 8), op.depth_block, op.dense_depth_block)
    for first in loop(0, maximum(depth, 1), block):
        is_added = adds_to_out | (first > 0)
        product = create_record(
            Product,
            depth=minimum(depth - first, block),
            out=(out, op.out.stride),
            a=(op.a[top] + first * op.a.step, op.a.stride, op.a.step),
            b=(op.b[first], op.b.stride),
            c=(select(is_added, out, op.c.address), select(is_added, op.out.stride, op.c.stride)),
            mask=(op.mask[top] + first // WORD_BITS * op.mask.step, op.mask.stride, op.mask.step),
        )
        _cover_with_tiles(op, product, row_count, is_sparse.value.cast("zext", I64))


@function
def _cover_with_tiles(op: Record, product: Record, row_count: Value, is_sparse: Value) -> None:
    vector_count = (op.column_count + LANES - 1) // LANES
    with when(is_sparse != 0):
        for width in switch_count(vector_count, PANEL_WIDTH):
            multiply_masked_rows(product, row_count, width=width)
    with when(is_sparse == 0):
        shapes = {
            height * 64 + width: (height, width)
            for width, max_height in enumerate(DENSE_TILE_HEIGHTS, 1)
            for height in range(1, max_height + 1)
        }
        top, left, right = Variable(0), Variable(0), Variable(op.tiled_width)
        # Whole tiles first, and then smaller ones for the remaining rows and columns.
        for _ in loop_while(lambda: left.value < vector_count):
            top.value, tile_width = 0, minimum(right.value - left.value, op.tile_width)
            for _ in loop_while(lambda: top.value < row_count):
                key = 64 * minimum(row_count - top.value, op.tile_height) + tile_width
                for height, width in switch(key, shapes):
                    bounds = top.value, row_count, left.value, right.value
                    top.value = multiply_dense_tiles(product, *bounds, height=height, width=width)
            left.value, right.value = right.value, vector_count
