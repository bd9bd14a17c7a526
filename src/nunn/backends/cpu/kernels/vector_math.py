"""The operators of `core.tracing` on vectors."""

import math
import operator
from collections.abc import Callable

from nunn.backends.cpu.kernels.ir import (
    FLOAT,
    I32,
    Value,
    call_intrinsic,
    emit,
    maximum,
    minimum,
    select,
    to_value,
)
from nunn.core.tracing import Expression, render_expression

# Adding this rounds a float32 to an integer, which is then in the low bits of the sum.
ROUNDING_OFFSET = 1.5 * 2**23
LN2_HIGH = 0.693359375  # The leading bits of log(2); its integer multiples are exact.
ONE_BITS, SQRT_HALF_BITS = 0x3F800000, 0x3F3504F3


def exp(x: Value) -> Value:
    """2ⁿ · exp(r), with r so small that the series up to r⁶ has float32 precision."""
    x = minimum(maximum(x, -87), 88)
    rounded = x * (1 / math.log(2)) + ROUNDING_OFFSET
    n = rounded - ROUNDING_OFFSET
    r = x - n * LN2_HIGH - n * (math.log(2) - LN2_HIGH)
    series = to_value(1 / math.factorial(6), x.type)
    for power in reversed(range(6)):
        series = series * r + 1 / math.factorial(power)
    return series * ((rounded.convert("bitcast", I32) + 127) << 23).convert("bitcast", FLOAT)


def log(x: Value) -> Value:
    """n · log(2) + log(m), with m in [√½, √2) and log(m) = 2 atanh((m - 1) / (m + 1))."""
    shifted = x.convert("bitcast", I32) + (ONE_BITS - SQRT_HALF_BITS)
    n = ((shifted >> 23) - 127).convert("sitofp", FLOAT)
    m = ((shifted & 2**23 - 1) + SQRT_HALF_BITS).convert("bitcast", FLOAT)
    s = (m - 1) / (m + 1)
    square = s * s
    result = n * math.log(2) + s * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
    special = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, special)


def tanh(x: Value) -> Value:
    square = x * x
    series = x + x * square * (square * (2 / 15) - 1 / 3)  # Near 0, where the subtraction cancels.
    return select(square < 0.01, series, 1 - 2 / (exp(x + x) + 1))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": lambda x: emit("fneg", x),
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "bitwise_and": operator.and_,
    "bitwise_xor": operator.xor,
    "right_shift": operator.rshift,
    "maximum": maximum,
    "minimum": minimum,
    "where": select,
    "exp": exp,
    "log": log,
    "tanh": tanh,
    "absolute": lambda x: call_intrinsic(f"llvm.fabs.v{x.type.count}f32", x.type, x),
    "sqrt": lambda x: call_intrinsic(f"llvm.sqrt.v{x.type.count}f32", x.type, x),
}


def evaluate_expression(
    expression: Expression, variables: dict[str, Value], cache: dict[int, Value]
) -> Value:
    value_type = next(iter(variables.values())).type

    def render_node(node: Expression, operands: list[Value]) -> Value:
        if node.operator == "variable":
            return variables[node.value]
        if node.operator == "constant":
            return to_value(node.value, value_type)
        return FUNCTIONS[node.operator](*operands)

    return render_expression(expression, render_node, cache)
