"""Trains the first layer on a block of small batches with batch products, and exactly.

With a linear optimizer, the weights and the velocity after any step of a block have the form

    alpha * W + beta * V + sum(gamma[j] * outer(x[j], delta[j]) for j in earlier samples)

where W and V are their values at the block's start. So the pre-activation of sample i is

    alpha * (x[i] @ W) + beta * (x[i] @ V) + sum(gamma[j] * (x[i] @ x[j]) * delta[j])

and W and V are read and written once per block instead of once per step. The coefficients need
no formula of their own: they evolve by the optimizer's rule, with a gradient of 1 for the current
samples. `scratch` holds gamma, alpha and beta for the weights, and then for the velocity.
"""

from nunn.backends.cpu.kernels.groups import (
    compute_group_gradient,
    iterate_group_vectors,
    loop_updated_groups,
)
from nunn.backends.cpu.kernels.ir import (
    FLOAT,
    FLOATS,
    I32,
    Record,
    Value,
    loop,
    select,
    switch_count,
    to_value,
)
from nunn.backends.cpu.kernels.memory import copy_bytes
from nunn.backends.cpu.kernels.optimizers import switch_optimizer
from nunn.backends.cpu.program import BLOCK_SIZE, COEFFICIENT_COUNT
from nunn.backends.cpu.target import GROUP_TILE_WIDTH, LANES, VECTOR_BYTES

ALPHA, BETA = BLOCK_SIZE, BLOCK_SIZE + 1
WEIGHTS, VELOCITY = 0, 1


def begin_block(op: Record, call: Record, work: Record) -> None:
    """Reset the coefficients, so that they express W and V themselves."""
    for plane, unit in (WEIGHTS, ALPHA), (VELOCITY, BETA):
        for index in range(0, COEFFICIENT_COUNT, LANES):
            values = [float(index + lane == unit) for lane in range(LANES)]
            _get_coefficient(op, plane, index).store(to_value(values, FLOATS))


def combine_block_products(op: Record, call: Record, work: Record) -> None:
    """out = c + alpha * a + beta * b, where a and b are the block's products with W and V.

    Also scale the batch's rows of the Gram matrix, `mask`, by gamma, into its rows after the block.
    """
    alpha, beta = (_get_coefficient(op, WEIGHTS, index).load(FLOAT) for index in (ALPHA, BETA))
    for row in loop(work.row_count):
        sample = work.block_row + row
        for offset in loop(0, 4 * op.column_count, VECTOR_BYTES):
            a, b, c = (
                (address + offset).load() for address in (op.a[sample], op.b[sample], op.c[0])
            )
            (op.out[row] + offset).store(c + alpha * a + beta * b)
        for index in range(0, BLOCK_SIZE, LANES):
            scaled = (
                _get_coefficient(op, WEIGHTS, index).load() * (op.mask[sample] + 4 * index).load()
            )
            (op.mask[BLOCK_SIZE + row] + 4 * index).store(scaled)


def record_block_step(op: Record, call: Record, work: Record) -> None:
    """Append the batch's deltas, a, to the block's, out, and advance the coefficients."""
    for row in loop(work.row_count):
        copy_bytes(
            op.out[work.block_row + row], op.a[row], 4 * ((op.column_count + LANES - 1) & -LANES)
        )
    for update_vector in switch_optimizer(op, call, work):
        for index in loop(0, COEFFICIENT_COUNT, LANES):
            rows = (index - work.block_row).count_up(LANES)
            is_current = (rows >= 0) & (rows < work.row_count.cast("trunc", I32))
            update_vector(op.scratch + 4 * index, select(is_current, to_value(1, FLOATS), 0))


def scale_block_deltas(op: Record, call: Record, work: Record) -> None:
    """b = a times the weights' gamma, and c = a times the velocity's, row by row."""
    for row in loop(work.row_count):
        gammas = [_get_coefficient(op, plane, row).load(FLOAT) for plane in (WEIGHTS, VELOCITY)]
        for offset in loop(0, 4 * op.column_count, VECTOR_BYTES):
            delta = (op.a[row] + offset).load()
            for matrix, gamma in zip((op.b, op.c), gammas, strict=True):
                (matrix[row] + offset).store(gamma * delta)


def update_block_groups(op: Record, call: Record, work: Record) -> None:
    """Apply the block's steps to one tile of weights, b, from the scaled deltas a and c."""
    for width in switch_count(op.tile_width, GROUP_TILE_WIDTH):
        for group in loop_updated_groups(op, call, work):
            gradient = compute_group_gradient(op, work, group, op.a.address, width)
            for index, (_, vector) in enumerate(iterate_group_vectors(op, group, gradient)):
                (op.out.address + VECTOR_BYTES * index).store(vector)
            gradient = compute_group_gradient(op, work, group, op.c.address, width)
            factors = [
                [_get_coefficient(op, plane, index).load(FLOAT) for index in (ALPHA, BETA)]
                for plane in (WEIGHTS, VELOCITY)
            ]
            for index, (address, vector) in enumerate(iterate_group_vectors(op, group, gradient)):
                addresses = address, address + op.plane_stride
                weight, velocity = (item.load() for item in addresses)
                sums = (op.out.address + VECTOR_BYTES * index).load(), vector
                for item, total, (alpha, beta) in zip(addresses, sums, factors, strict=True):
                    item.store(total + beta * velocity + alpha * weight)


def _get_coefficient(op: Record, plane: int, index: Value | int) -> Value:
    return op.scratch + 4 * (plane * COEFFICIENT_COUNT + index)
