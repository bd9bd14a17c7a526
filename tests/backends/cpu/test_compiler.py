"""The kernel cache, other targets, and systems that restrict code generation."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from nunn.backends.cpu import compiler
from nunn.backends.cpu.target import BASELINE_TARGETS, LANES

OTHER_TARGETS = [
    name for name in ("avx512", "avx2", "neon") if BASELINE_TARGETS[name].lane_count != LANES
]
LOAD = (
    "import logging, sys; logging.basicConfig(level='INFO', stream=sys.stdout)\n"
    "from nunn.backends.cpu.compiler import *; load_kernels()\n"
    "print('nunn.backends.cpu.kernels' in sys.modules)"
)


def start_python(code, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.Popen(
        [sys.executable, "-c", code],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def read_output(process):
    text = process.communicate()[0]
    assert process.returncode == 0, text
    return text


def test_concurrent_cold_starts_repair_a_damaged_cache_once(tmp_path, monkeypatch):
    compiler.load_kernels()
    valid = compiler.get_cache_path().read_bytes()
    monkeypatch.setenv("NUNN_CACHE_DIR", str(tmp_path))
    compiler.get_cache_path().parent.mkdir()
    compiler.get_cache_path().write_bytes(valid[:5000] + b"damage" + valid[5006:])
    outputs = [read_output(process) for process in [start_python(LOAD) for _ in range(4)]]
    assert any("Compiling" in text for text in outputs)
    assert sum(text.endswith("True\n") for text in outputs) == 1
    assert read_output(start_python(LOAD)) == "False\n"


def test_kernels_compile_without_a_writable_cache_and_ignore_numbas_variables(tmp_path):
    (tmp_path / "file").touch()
    process = start_python(LOAD, NUNN_CACHE_DIR=tmp_path / "file/cache", NUMBA_DISABLE_JIT=1)
    assert "Compiling" in read_output(process)


def test_a_source_pattern_without_a_match_is_an_error(monkeypatch):
    monkeypatch.setattr(compiler, "SOURCE_PATTERNS", ("core/renamed.py",))
    with pytest.raises(FileNotFoundError, match="renamed"):
        compiler.get_cache_path()


def test_the_cache_key_covers_every_module_that_the_kernels_import():
    root = compiler.PACKAGE_DIRECTORY
    covered = {path for pattern in compiler.SOURCE_PATTERNS for path in root.glob(pattern)}
    sources = [*root.glob("backends/cpu/kernels/*.py"), root / "backends/cpu/program.py"]
    names = re.findall(r"from nunn\.(\S+) import", "".join(p.read_text("utf-8") for p in sources))
    imported = {root / f"{name.replace('.', '/')}.py" for name in names}
    assert root / "core/optimizers.py" in imported
    assert imported - covered == {root / "backends/cpu/kernels.py"}  # The package itself.


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's PR_SET_MDWE")
def test_without_executable_memory_auto_uses_numpy_and_cpu_is_refused():
    compiler.load_kernels()
    code = """
import ctypes, numpy as np, nunn
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE, since Linux 6.3.
    import llvmlite.binding
    def deny(): raise PermissionError
    llvmlite.binding.check_jit_execution = deny
inputs, labels = np.eye(4), [0, 1, 0, 1]
model = nunn.MatrixMlp([4, 3, 2])
model.fit(inputs, labels, epochs=1)
print(model.predict(inputs).shape)
try:
    nunn.MatrixMlp([4, 3, 2], backend="cpu").fit(inputs, labels, epochs=1)
except nunn.errors.NunnError as error:
    print(error)
"""
    warning, shape, error = read_output(start_python(code)).splitlines()
    assert "numpy back end" in warning
    assert shape == "(4,)"
    assert "executable memory" in error


@pytest.mark.parametrize("target", OTHER_TARGETS)
def test_every_targets_vectors_and_tiles_pass_the_conformance_tests(target, tmp_path):
    """The kernels use no target-specific vector intrinsic, so LLVM can lower any width here."""
    arguments = [str(Path(__file__).parents[1] / "test_conformance.py"), "-q", "-k"]
    arguments.append("random_runs and (cpu-blocked or cpu-masked-data)")
    host = compiler.TARGET
    code = f"""
import pytest
from nunn.backends.cpu import compiler
compiler.TARGET = compiler.TARGET._replace(cpu={host.cpu!r}, features={host.features!r})
raise SystemExit(pytest.main({arguments}))
"""
    process = start_python(code, NUNN_CPU_TARGET=target, NUNN_CACHE_DIR=tmp_path)
    assert "80 passed" in read_output(process)


@pytest.mark.skipif(not shutil.which("llvm-nm"), reason="needs llvm-nm")
@pytest.mark.parametrize(
    ("triple", "target"),
    [
        # llvmlite loads ELF objects on Windows too.
        ("x86_64-pc-windows-msvc-elf", "avx512"),
        ("arm64-apple-darwin", "neon"),
        ("aarch64-unknown-linux-gnu", "neon"),
    ],
)
def test_cross_compiled_kernels_have_no_undefined_symbols(triple, target, tmp_path):
    path = tmp_path / "kernels.o"
    code = (
        "from nunn.backends.cpu.compiler import *\n"
        "llvm.initialize_all_targets(); llvm.initialize_all_asmprinters()\n"
        f"Path({str(path)!r}).write_bytes(compile_kernels({triple!r}))"
    )
    read_output(start_python(code, NUNN_CPU_TARGET=target))
    symbols = subprocess.check_output(["llvm-nm", "--extern-only", path], text=True).splitlines()
    assert [line.split()[-1].lstrip("_") for line in symbols] == [compiler.ENTRY_POINT]
