"""Atomic counters, spin-waiting, and the floating-point mode of a thread."""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from nunn.backends.cpu.kernels.ir import (
    I32,
    I64,
    Value,
    allocate_stack,
    call_intrinsic,
    emit,
    get_triple,
)

FLUSH_TO_ZERO = 0x8040  # The FTZ and DAZ bits of x86's MXCSR register.


def load_acquire(counter: Value) -> Value:
    return emit("load_atomic", counter.to_pointer(I64), "acquire", 8)


def store_release(counter: Value, value: Value) -> None:
    emit("store_atomic", value, counter.to_pointer(I64), "release", 8)


def compare_exchange(counter: Value, expected: Value, desired: Value) -> Value:
    """Return whether `counter` was `expected`, and so is now `desired`."""
    result = emit("cmpxchg", counter.to_pointer(I64), expected, desired, "acq_rel", "acquire")
    return emit("extract_value", result, 1)


def call_address(address: Value) -> None:
    emit("call", address.to_pointer(ir.FunctionType(I32, [])), [])


def pause_spin() -> None:
    if _is_x86():
        call_intrinsic("llvm.x86.sse2.pause", ir.VoidType())
    elif get_triple().startswith(("aarch64", "arm64")):
        # Arm's `yield` is a no-op on most cores; `isb` delays about as long as x86's `pause`.
        call_intrinsic("llvm.aarch64.isb", ir.VoidType(), Value(I32(15)))


@contextmanager
def flush_denormals() -> Iterator[None]:
    """Decaying momentum becomes denormal, and x86 processes denormals slowly."""
    if not _is_x86():
        yield
        return
    original, modified = allocate_stack(I32), allocate_stack(I32)
    call_intrinsic("llvm.x86.sse.stmxcsr", ir.VoidType(), original)
    emit("store", emit("load", original) | FLUSH_TO_ZERO, modified)
    call_intrinsic("llvm.x86.sse.ldmxcsr", ir.VoidType(), modified)
    yield
    call_intrinsic("llvm.x86.sse.ldmxcsr", ir.VoidType(), original)


def _is_x86() -> bool:
    return get_triple().startswith("x86_64")
