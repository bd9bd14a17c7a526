"""`core.metrics.compute_metric_sums` of the outputs a and the targets b.

Each kernel adds to float64 sums at out, so that no output has to be stored.
"""

from typing import Any

from llvmlite import ir

from nunn.backends.cpu.kernels.formulas import (
    load_sample_weight,
    loop_row_vectors,
    switch_expression,
)
from nunn.backends.cpu.kernels.ir import (
    DOUBLE,
    FLOAT,
    I1,
    I32,
    WIDE_FLOATS,
    Record,
    Value,
    Variable,
    select,
)
from nunn.backends.cpu.kernels.memory import get_sample_index, loop_shard_rows
from nunn.backends.cpu.kernels.vector_math import FUNCTIONS, evaluate_expression
from nunn.backends.cpu.program import LOSS_TERMS
from nunn.backends.cpu.target import LINE_FLOATS
from nunn.core.losses import LOSSES
from nunn.core.metrics import DECISION_THRESHOLD
from nunn.core.tracing import create_variable

BOOLEANS = ir.VectorType(I1, LINE_FLOATS)


def sum_losses(op: Record, call: Record, work: Record) -> None:
    """Add the weighted `LOSS_TERMS[variant]`, lane by lane."""
    a, b = map(create_variable, "ab")
    expressions: list[Any] = [
        LOSSES[name].terms(a, b, activation) for name, activation in LOSS_TERMS
    ]
    for terms in switch_expression(op.variant, expressions):
        for row in loop_shard_rows(op, work):
            total = Variable(0, WIDE_FLOATS)
            for offset, is_valid in loop_row_vectors(op.column_count):
                variables = {
                    "a": (op.a[row] + offset).load(WIDE_FLOATS),
                    "b": (op.b[row] + offset).load(WIDE_FLOATS),
                }
                total.value += select(is_valid, evaluate_expression(terms, variables, {}), 0)
            _add_doubles(op.out.address, total.value * load_sample_weight(call, work, row))


def sum_residuals(op: Record, call: Record, work: Record) -> None:
    """Add each output's squared residual to out[0], and its absolute residual to out[1]."""
    for row in loop_shard_rows(op, work):
        for offset, _ in loop_row_vectors(op.column_count):
            residual = FUNCTIONS["absolute"](
                (op.a[row] + offset).load(WIDE_FLOATS) - (op.b[row] + offset).load(WIDE_FLOATS)
            )
            _add_doubles(op.out[0] + 2 * offset, residual * residual)
            _add_doubles(op.out[1] + 2 * offset, residual)


def count_class_errors(op: Record, call: Record, work: Record) -> None:
    """Count the rows whose first maximum is not at the class index."""
    for row in loop_shard_rows(op, work):
        class_index = call.targets[get_sample_index(call, work.position + row)].load_int32()
        expected, is_wrong = (op.a[row] + 4 * class_index).load(FLOAT), Variable(0, BOOLEANS)
        for offset, is_valid in loop_row_vectors(op.column_count):
            outputs = (op.a[row] + offset).load(WIDE_FLOATS)
            is_earlier = (offset // 4).count_up() < class_index.cast("trunc", I32)
            is_wrong.value |= is_valid & (
                (outputs > expected) | (is_earlier & (outputs == expected))
            )
        _count_if_any(op.out.address, is_wrong.value)


def count_label_errors(op: Record, call: Record, work: Record) -> None:
    """Count the rows with any output on the wrong side of the decision threshold."""
    for row in loop_shard_rows(op, work):
        is_wrong = Variable(0, BOOLEANS)
        for offset, _ in loop_row_vectors(op.column_count):
            actual, expected = (
                (item[row] + offset).load(WIDE_FLOATS) > DECISION_THRESHOLD for item in (op.a, op.b)
            )
            is_wrong.value |= actual ^ expected
        _count_if_any(op.out.address, is_wrong.value)


def _add_doubles(address: Value, floats: Value) -> None:
    doubles = floats.convert("fpext", DOUBLE)
    address.store(address.load(doubles.type) + doubles)


def _count_if_any(address: Value, flags: Value) -> None:
    is_any = flags.cast("bitcast", ir.IntType(LINE_FLOATS)) != 0
    address.store(address.load(DOUBLE) + is_any.cast("uitofp", DOUBLE))
