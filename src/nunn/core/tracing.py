"""Traces the formulas of `nunn.core` into expression trees, which renderers turn into code.

Call a formula with `Expression`s in place of arrays, and it returns the tree of what it would
compute. Operators are named after their NumPy functions. Tracing refuses any that is not declared
here, and every renderer implements all that are.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

COMPARISONS = frozenset({"less", "less_equal", "greater", "greater_equal", "equal", "not_equal"})
REDUCTIONS = frozenset({"row_sum", "row_max"})
FLOAT_OPERATORS = (
    frozenset({"add", "subtract", "multiply", "divide", "negative", "absolute", "where"})
    | {"maximum", "minimum", "exp", "log", "tanh", "sqrt"}
    | COMPARISONS
    | REDUCTIONS
)
# On uint32, with wrap-around.
INTEGER_OPERATORS = frozenset({"add", "multiply", "bitwise_and", "bitwise_xor", "right_shift"})


class TracingError(TypeError):
    """A formula uses an operation that the back ends cannot compile."""


class Expression(NDArrayOperatorsMixin):
    """A node: one of the declared operators, or a leaf, "variable" or "constant"."""

    __hash__ = object.__hash__

    def __init__(
        self, operator: str, *operands: "Expression", value: Any = None, is_integer: bool = False
    ) -> None:
        self.operator, self.operands, self.is_integer = operator, operands, is_integer
        self.value = value  # A variable's name, or a constant's number.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise TracingError(f"cannot trace {ufunc.__name__}.{method} with {list(options)}")
        if ufunc is np.power and type(operands[1]) is int and operands[1] > 0:
            return self if operands[1] == 1 else self ** (operands[1] - 1) * self
        return _apply_operator(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function is not np.where or len(operands) != 3:
            raise TracingError(f"cannot trace np.{function.__name__}")
        return _apply_operator("where", *operands)

    def __bool__(self) -> bool:
        raise TracingError("cannot trace a branch on an array; use np.where")

    def sum(self, axis: int | None = None, keepdims: bool = False) -> "Expression":
        return self._reduce_rows("row_sum", axis, keepdims)

    def max(self, axis: int | None = None, keepdims: bool = False) -> "Expression":
        return self._reduce_rows("row_max", axis, keepdims)

    def _reduce_rows(self, operator: str, axis: int | None, keepdims: bool) -> "Expression":
        if axis not in (-1, 1) or not keepdims:
            raise TracingError(f"a reduction requires axis=-1 and keepdims=True, not axis={axis}")
        return _apply_operator(operator, self)


def create_variable(name: str, is_integer: bool = False) -> Any:
    """Return a placeholder for a float32 array, or for a uint32 array if `is_integer`."""
    return Expression("variable", value=name, is_integer=is_integer)


def find_nodes(expressions: Iterable[Expression]) -> list[Expression]:
    """Return each node of the trees once, after its operands."""
    nodes: list[Expression] = []
    visited: dict[int, None] = {}
    for expression in expressions:
        render_expression(expression, lambda node, _: nodes.append(node), visited)
    return nodes


def find_reductions(expressions: Iterable[Expression]) -> list[Expression]:
    return [node for node in find_nodes(expressions) if node.operator in REDUCTIONS]


def uses_variable(expression: Expression, name: str) -> bool:
    return any(node.value == name for node in find_nodes([expression]))


def render_expression[Rendered](
    expression: Expression,
    render_node: Callable[[Expression, list[Rendered]], Rendered],
    cache: dict[int, Rendered],
) -> Rendered:
    """Call `render_node` once on each node, with its rendered operands.

    `cache` holds results by `id`: fill in the reductions beforehand, and share it between trees to
    reuse common subexpressions.
    """
    if id(expression) not in cache:
        operands = [render_expression(node, render_node, cache) for node in expression.operands]
        cache[id(expression)] = render_node(expression, operands)
    return cache[id(expression)]


def _apply_operator(operator: str, *operands: Any) -> Expression:
    kinds = {operand.is_integer for operand in operands if isinstance(operand, Expression)}
    is_integer = True in kinds
    supported = INTEGER_OPERATORS if is_integer else FLOAT_OPERATORS
    if operator not in supported or len(kinds) > 1:
        raise TracingError(f"cannot trace {operator} here; use {', '.join(sorted(supported))}")
    nodes = [_convert_operand(operand, is_integer) for operand in operands]
    for index, node in enumerate(nodes):
        if (node.operator in COMPARISONS) != (operator == "where" and index == 0):
            raise TracingError("a comparison must be the condition of np.where, and only that")
    return Expression(operator, *nodes, is_integer=is_integer)


def _convert_operand(operand: Any, is_integer: bool) -> Expression:
    if isinstance(operand, Expression):
        return operand
    value = int(operand) if is_integer else float(operand)
    return Expression("constant", value=value, is_integer=is_integer)
