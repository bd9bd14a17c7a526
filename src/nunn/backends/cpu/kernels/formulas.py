"""The activations, output deltas and random numbers of `nunn.core`, traced and compiled."""

import operator
from collections.abc import Iterator, Sequence

from nunn.backends.cpu.kernels.ir import (
    FLOAT,
    I32,
    WIDE_FLOATS,
    Record,
    Value,
    Variable,
    emit,
    loop,
    maximum,
    select,
    switch,
    to_value,
)
from nunn.backends.cpu.kernels.vector_math import evaluate_expression
from nunn.backends.cpu.program import FORMULAS, trace_formula
from nunn.backends.cpu.target import LINE_FLOATS
from nunn.core.random import hash_counter, sum_bytes
from nunn.core.tracing import Expression, create_variable, find_reductions, render_expression

REDUCTIONS = {"row_sum": (operator.add, 0), "row_max": (maximum, float("-inf"))}


def switch_expression(selector: Value, expressions: Sequence[Expression]) -> Iterator[Expression]:
    """Like `switch` over indices, with one case for all the expressions that are equal."""

    def describe_node(node: Expression, operands: list[object]) -> object:
        return node.operator, node.value, *operands

    distinct: dict[object, Expression] = {}
    options = (
        distinct.setdefault(render_expression(item, describe_node, {}), item)
        for item in expressions
    )
    return switch(selector, dict(enumerate(options)))


def loop_row_vectors(column_count: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over the byte offsets of a row's vectors, with a mask of the lanes inside the row."""
    for column in loop(0, column_count, LINE_FLOATS):
        yield 4 * column, column.count_up() < column_count.cast("trunc", I32)


def load_sample_weight(call: Record, work: Record, row: Value) -> Value:
    return call.sample_weights[work.position + row].load(FLOAT)


def apply_formula(op: Record, call: Record, work: Record) -> None:
    """out = `FORMULAS[variant]` of a, b and z, which is c. Padding lanes become 0."""
    batch_factor = 1 / work.batch_size.cast("sitofp", FLOAT)

    def loop_variables(row: Value) -> Iterator[tuple[Value, Value, dict[str, Value]]]:
        scalars = {
            "sample_factor": batch_factor * load_sample_weight(call, work, row),
            "target_scale": call.target_scale,
            "target_offset": call.target_offset,
        }
        shared = {name: scalar.broadcast(LINE_FLOATS) for name, scalar in scalars.items()}
        rows = {"a": op.a[row], "b": op.b[row], "z": op.c[row]}
        for offset, is_valid in loop_row_vectors(op.column_count):
            yield (
                offset,
                is_valid,
                shared | {name: (rows[name] + offset).load(WIDE_FLOATS) for name in rows},
            )

    for formula in switch_expression(op.variant, [trace_formula(*name) for name in FORMULAS]):
        for row in loop(work.row_count):
            reduced: dict[int, Value] = {}
            for reduction in find_reductions([formula]):
                combine, identity = REDUCTIONS[reduction.operator]
                total = Variable(identity, WIDE_FLOATS)
                for _, is_valid, variables in loop_variables(row):
                    term = evaluate_expression(reduction.operands[0], variables, dict(reduced))
                    total.value = combine(total.value, select(is_valid, term, identity))
                for distance in 8, 4, 2, 1:
                    partners = total.value.shuffle([lane ^ distance for lane in range(LINE_FLOATS)])
                    total.value = combine(total.value, partners)
                reduced[id(reduction)] = total.value
            out = op.out[row]
            for offset, is_valid, variables in loop_variables(row):
                result = evaluate_expression(formula, variables, reduced)
                (out + offset).store(select(is_valid, result, 0))


def draw_dropout_masks(op: Record, call: Record, work: Record) -> None:
    """out = `draw_dropout_mask` with the key at a, for the neurons from `first_column` on."""
    threshold = call.dropout_threshold.cast("trunc", I32).broadcast(LINE_FLOATS)
    key = load_key(op.a.address)
    for row in loop(work.row_count):
        for column in loop(0, op.column_count, LINE_FLOATS):
            bits = draw_random_vector(key, work.position + row, op.first_column + column)
            is_kept = emit("icmp_unsigned", ">=", bits, threshold)
            (op.out[row] + 4 * column).store(
                select(is_kept, to_value(call.dropout_scale, WIDE_FLOATS), 0)
            )


def load_key(address: Value) -> list[Value]:
    return [address.load(I32), (address + 4).load(I32)]


def draw_random_vector(
    key: list[Value], row: Value, first_column: Value, sums_bytes: bool = False
) -> Value:
    scalars = [*key, row.cast("trunc", I32), first_column.cast("trunc", I32)]
    variables = {
        name: scalar.broadcast(LINE_FLOATS)
        for name, scalar in zip(("key_0", "key_1", "row", "column"), scalars, strict=True)
    }
    variables["column"] += list(range(LINE_FLOATS))
    bits = hash_counter(*(create_variable(name, is_integer=True) for name in variables))
    return evaluate_expression(sum_bytes(bits) if sums_bytes else bits, variables, {})
