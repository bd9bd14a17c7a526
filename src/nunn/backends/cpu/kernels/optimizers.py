"""The update rules of `core.optimizers`, traced and compiled."""

from collections.abc import Callable, Iterator

from nunn.backends.cpu.kernels.ir import (
    FLOAT,
    Record,
    Value,
    Variable,
    function,
    loop,
    select,
    switch,
    to_value,
)
from nunn.backends.cpu.kernels.memory import prefetch_next_batch
from nunn.backends.cpu.kernels.vector_math import evaluate_expression
from nunn.backends.cpu.target import VECTOR_BYTES
from nunn.core.optimizers import BIAS_OVERRIDES, OPTIMIZERS, StepParameters
from nunn.core.tracing import create_variable

VectorUpdate = Callable[[Value, Value], None]  # From a parameter's address and its gradient.


def switch_optimizer(op: Record, call: Record, work: Record) -> Iterator[VectorUpdate]:
    """Yield the update of one vector for the optimizer in `variant`.

    Each of the optimizer's slots is `plane_stride` bytes after the previous one.
    """
    fields, row = StepParameters._fields, call.steps[work.step]
    scalars = {name: (row + 4 * index).load(FLOAT) for index, name in enumerate(fields)}
    for name, value in BIAS_OVERRIDES.items():
        scalars[name] = select(op.is_bias != 0, value, scalars[name])
    for rule, slot_count, *_ in switch(op.variant, dict(enumerate(OPTIMIZERS.values()))):
        names = ["weight", *(f"slot_{index}" for index in range(slot_count))]
        weight, *slots = map(create_variable, names)
        step = StepParameters(*map(create_variable, fields))
        new_weight, new_slots = rule(weight, create_variable("gradient"), tuple(slots), step)
        shared = {name: scalar.broadcast() for name, scalar in scalars.items()}
        yield _create_update(op, shared, dict(zip(names, (new_weight, *new_slots), strict=True)))


def _create_update(op: Record, shared: dict[str, Value], expressions: dict) -> VectorUpdate:
    def update_vector(address: Value, gradient: Value) -> None:
        addresses = {name: address + i * op.plane_stride for i, name in enumerate(expressions)}
        variables = {name: item.load() for name, item in addresses.items()}
        variables |= shared | {"gradient": gradient}
        cache: dict[int, Value] = {}
        for name, expression in expressions.items():
            addresses[name].store(evaluate_expression(expression, variables, cache))

    return update_vector


@function
def update_parameters(
    op: Record, call: Record, work: Record, parameters: Value, gradient: Value, size: Value
) -> None:
    """Update `size` bytes at `parameters`."""
    for update_vector in switch_optimizer(op, call, work):
        for offset in loop(0, size, VECTOR_BYTES):
            update_vector(parameters + offset, (gradient + offset).load())


def apply_update(op: Record, call: Record, work: Record) -> None:
    """Update a row of parameters in out with the gradient in a."""
    update_parameters(op, call, work, op.out.address, op.a.address, 4 * op.column_count)


def update_with_outer_product(op: Record, call: Record, work: Record) -> None:
    """Update the parameters in out with the gradient of one sample, outer(a, b)."""
    prefetched_row = Variable(0)
    prefetch_next_batch(op, call, work, prefetched_row, to_value(1), to_value(1))
    for update_vector in switch_optimizer(op, call, work):
        for row in loop(op.row_count):
            factor, parameters = (op.a.address + 4 * row).load(FLOAT), op.out[row]
            for offset in loop(0, op.out.stride, VECTOR_BYTES):
                update_vector(parameters + offset, factor * (op.b.address + offset).load())
