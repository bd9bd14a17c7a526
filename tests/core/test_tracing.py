import numpy as np
import pytest

from nunn.core.tracing import TracingError, create_variable, find_nodes, uses_variable

UNSUPPORTED_FORMULAS = {
    "column sum": lambda z: z.sum(axis=0, keepdims=True),
    "total sum": lambda z: z.sum(),
    "dropped axis": lambda z: z.max(axis=-1),
    "fractional power": lambda z: z**1.5,
    "power of a constant": lambda z: 2**z,
    "unknown ufunc": np.sin,
    "unknown function": np.cumsum,
    "branch": lambda z: z if z > 0 else 0,
    "arithmetic on a comparison": lambda z: z * (z > 0),
    "mixed types": lambda z: z + create_variable("bits", is_integer=True),
}


@pytest.mark.parametrize("name", UNSUPPORTED_FORMULAS)
def test_an_undeclared_operation_is_refused(name):
    with pytest.raises(TracingError):
        UNSUPPORTED_FORMULAS[name](create_variable("z"))


def test_an_integer_power_becomes_products():
    expression = create_variable("z") ** 3
    assert [node.operator for node in find_nodes([expression])] == ["variable", *["multiply"] * 2]
    assert uses_variable(expression, "z")
    assert not uses_variable(expression, "a")
