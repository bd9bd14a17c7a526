"""Each operator that `core.tracing` declares, compiled and compared with NumPy."""

import ctypes

import llvmlite.binding as llvm
import numpy as np
import pytest
from llvmlite import ir
from numpy.testing import assert_allclose

from nunn.backends.cpu.kernels.formulas import REDUCTIONS
from nunn.backends.cpu.kernels.ir import WIDE_FLOATS, WIDE_INTS, define_function, loop
from nunn.backends.cpu.kernels.vector_math import FUNCTIONS, evaluate_expression
from nunn.backends.cpu.target import CACHE_LINE_BYTES
from nunn.core import tracing

SPECIAL_VALUES = [0, 1, -1, 0.5, 3, 1e-12, 1e-4, -1e-4, 0.09, 0.11, 0.7, 1.42, -20, 20, 80, -80]


def run_compiled(formula, x, y):
    is_integer = x.dtype == np.uint32
    expression = formula(*(tracing.create_variable(name, is_integer) for name in "xy"))

    def apply_formula(out, *inputs):
        for offset in loop(0, x.nbytes, CACHE_LINE_BYTES):
            values = (
                (address + offset).load(WIDE_INTS if is_integer else WIDE_FLOATS)
                for address in inputs
            )
            (out + offset).store(
                evaluate_expression(expression, dict(zip("xy", values, strict=True)), {})
            )

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    define_function(module := ir.Module(), "apply", 3, apply_formula)
    machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)
    engine.finalize_object()
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(engine.get_function_address("apply"))
    out = np.empty_like(x)
    function(*(array.ctypes.data for array in (out, x, y)))
    return out


def test_exactly_the_declared_operators_are_implemented():
    assert {*FUNCTIONS, *REDUCTIONS} == tracing.FLOAT_OPERATORS | tracing.INTEGER_OPERATORS


# The softmax cases of the conformance tests cover the reductions.
@pytest.mark.parametrize("name", sorted(tracing.FLOAT_OPERATORS - tracing.REDUCTIONS - {"where"}))
def test_float_operators_match_numpy(name):
    def formula(x, y):
        ufunc = getattr(np, name)
        result = ufunc(*(x, y)[: ufunc.nin])
        return np.where(result, x + 1, y) if name in tracing.COMPARISONS else result

    x, y = (np.float32(grid).ravel() for grid in np.meshgrid(SPECIAL_VALUES, SPECIAL_VALUES))
    with np.errstate(all="ignore"):
        assert_allclose(run_compiled(formula, x, y), formula(x, y), rtol=2e-6)


@pytest.mark.parametrize("name", sorted(tracing.INTEGER_OPERATORS))
def test_integer_operators_match_numpy(name):
    x, y = np.random.default_rng(0).integers(2**32, size=(2, 64), dtype=np.uint32)
    y = y % 32 if name == "right_shift" else y
    assert (run_compiled(getattr(np, name), x, y) == getattr(np, name)(x, y)).all()
