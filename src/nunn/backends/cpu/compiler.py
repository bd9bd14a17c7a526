"""Compiles the kernels once, and caches their machine code, keyed on all that determines it."""

import ctypes
import hashlib
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm

from nunn.backends.cpu.target import TARGET
from nunn.errors import NunnError
from nunn.files import get_cache_directory, write_atomically

ENTRY_POINT = "nunn_run_program"
PACKAGE_DIRECTORY = Path(__file__).parents[2]
SOURCE_PATTERNS = (
    "backends/cpu/kernels/*.py",
    *(f"backends/cpu/{name}.py" for name in ("compiler", "program", "target")),
    *(f"core/{name}.py" for name in ("activations", "arrays", "augmentation", "losses")),
    *(f"core/{name}.py" for name in ("metrics", "optimizers", "random", "tracing")),
)
LOCK_TIMEOUT_SECONDS = 120
DIGEST_SIZE = 32

_load_lock = threading.Lock()


def load_kernels() -> Callable[..., None]:
    """Return `kernels.interpreter.run_program`, which releases the GIL."""
    with _load_lock:
        return _load_machine_code()[0]


@cache
def can_execute_memory() -> bool:
    """SELinux, PaX and systemd's MemoryDenyWriteExecute can forbid it."""
    try:
        llvm.check_jit_execution()
    except OSError:
        return False
    return True


def get_cache_path() -> Path:
    key = hashlib.sha256(repr((TARGET, llvm.get_process_triple(), llvmlite.__version__)).encode())
    for pattern in SOURCE_PATTERNS:
        if not (sources := sorted(PACKAGE_DIRECTORY.glob(pattern))):
            raise FileNotFoundError(f"kernel source pattern {pattern} matches no file")
        for source in sources:
            key.update(source.read_bytes())
    return get_cache_directory() / "kernels" / f"{key.hexdigest()[:24]}.bin"


def compile_kernels(triple: str) -> bytes:
    """Return an object file for `TARGET` and the operating system in `triple`."""
    from llvmlite import ir

    from nunn.backends.cpu.kernels.interpreter import run_program
    from nunn.backends.cpu.kernels.ir import define_function

    machine, source = _create_target_machine(triple), ir.Module()
    source.triple, source.data_layout = triple, str(machine.target_data)
    define_function(source, ENTRY_POINT, 3, run_program)
    module = llvm.parse_assembly(str(source))
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


@cache
def _load_machine_code() -> tuple[Callable[..., None], llvm.ExecutionEngine]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    path = get_cache_path()
    machine_code = _read_cache(path) or _compile_and_cache(path)
    machine = _create_target_machine(llvm.get_process_triple())
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
    engine.finalize_object()
    # The parameters are int64, but ctypes converts pointers twice as fast.
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)
    return prototype(engine.get_function_address(ENTRY_POINT)), engine  # The engine owns the code.


def _read_cache(path: Path) -> bytes | None:
    with suppress(OSError):
        data = path.read_bytes()
        if hashlib.sha256(data[DIGEST_SIZE:]).digest() == data[:DIGEST_SIZE]:
            return data[DIGEST_SIZE:]
    return None


def _compile_and_cache(path: Path) -> bytes:
    """Of concurrent cold starts, one compiles and the others wait, if the cache is writable."""
    from filelock import FileLock

    logging.getLogger("nunn").info("Compiling the kernels for this processor; this is done once.")
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=LOCK_TIMEOUT_SECONDS))
        if machine_code := _read_cache(path):
            return machine_code
        machine_code = compile_kernels(llvm.get_process_triple())
        with suppress(OSError, NunnError):
            write_atomically(path, hashlib.sha256(machine_code).digest() + machine_code)
        return machine_code


def _create_target_machine(triple: str) -> llvm.TargetMachine:
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu=TARGET.cpu, features=TARGET.features, opt=3, jit=True)
