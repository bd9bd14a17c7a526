"""The options that all scripts take, and their Markdown tables."""

import argparse
import platform
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from nunn.backends.cpu_count import count_available_cpus

PACKAGES = ("nunn", "numpy", "llvmlite", "jax", "torch", "scikit-learn", "onnxruntime")


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--mnist", type=Path, required=True, help="the directory with all of MNIST")
    return parser


def print_environment() -> None:
    items = [f"{count_available_cpus()} CPUs", platform.machine()]
    items.append(f"Python {platform.python_version()}")
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            items.append(f"{package} {version(package)}")
    print(", ".join(items))


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.{0 if seconds / size >= 100 else 1 if unit != 's' else 2}f} {unit}"


def format_ratio(ratio: float) -> str:
    return f"{ratio:.2f}x"


def format_topology(sizes: Sequence[int]) -> str:
    return "-".join(map(str, sizes))
