"""Reads a grid file into the options of each run."""

import json
import math
import tomllib
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from nunn.errors import NunnError
from nunn.experiments.config import OUTPUT_OPTIONS, normalize_option_name
from nunn.files import expand_path

MAX_RUNS = 10_000
MAX_BYTES = 10**7
TABLE_NAMES = ("base", "grid", "run")
PATH_OPTIONS = ("training_files_path", "load")

Options = dict[str, Any]


class Grid(NamedTuple):
    path: Path
    base: Options  # The options that all runs share.
    runs: list[Options]  # Each run's own options.

    @property
    def varied_names(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run))

    def resolve_options(self, run: Options) -> Options:
        options = self.base | run
        for name in PATH_OPTIONS:
            if isinstance(options.get(name), str) and options[name]:
                options[name] = self._resolve_path(options[name])
        return options

    def _resolve_path(self, name: str) -> Path:
        """A path may be relative to the grid file or to the working directory."""
        path = expand_path(name)
        sibling = self.path.parent / path
        if not sibling.exists():
            return path
        if path.exists() and not path.samefile(sibling):
            raise NunnError(
                f"{name} is in the working directory and beside the grid file; give a full path"
            )
        return sibling


def describe_options(options: Options) -> str:
    return ", ".join(f"{name} {format_value(v)}" for name, v in options.items() if v is not None)


def format_value(value: Any) -> str:
    """As in TOML. Layers are bracketed, because a spreadsheet reads 10-5 as a date."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(list(value)) if isinstance(value, tuple) else "" if value is None else str(value)


def read_grid(path: Path) -> Grid:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise NunnError(f"cannot read {path}: {error.strerror}; name a grid file") from error
    try:
        return Grid(path, *_expand_tables(_parse_tables(data)))
    except NunnError as error:
        raise NunnError(f"{path}: {error}") from None


def _parse_tables(data: bytes) -> dict[str, Any]:
    if len(data) > MAX_BYTES:
        raise NunnError(f"it exceeds the limit of {MAX_BYTES:,} bytes; name a grid file")
    try:
        document = tomllib.loads(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError:
        raise NunnError("it is not Unicode text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise NunnError(
            f"it is not valid TOML: {error}; put text in straight quotes, write 0.5 for .5, true "
            "in lower case and / in paths, and retype pasted spaces"
        ) from None
    tables: dict[str, Any] = {}
    for name, table in document.items():
        if name.lower() not in TABLE_NAMES:
            raise NunnError(
                f"{name!r} is not a known table; put options under [base], [grid] or [[run]]"
            )
        if tables.setdefault(name.lower(), table) is not table:
            raise NunnError(f"[{name.lower()}] appears in two spellings; use one")
    if not any(tables.values()):
        raise NunnError("it lists no runs; put options under [base], [grid] or [[run]]")
    return tables


def _expand_tables(tables: Mapping[str, Any]) -> tuple[Options, list[Options]]:
    base = _normalize_options(tables.get("base", {}), "[base]")
    axes = {
        name: values if isinstance(values, list) else [values]
        for name, values in _normalize_options(tables.get("grid", {}), "[grid]").items()
    }
    for name, values in axes.items():
        if not values:
            raise NunnError(f"[grid] has no values for {name}; give some, or omit it")
    run_tables = tables.get("run", [])
    single_runs = [
        _normalize_options(run, "[[run]]")
        for run in (run_tables if isinstance(run_tables, list) else [run_tables])
    ]
    run_count = len(single_runs) + (math.prod(map(len, axes.values())) if axes else 0)
    if run_count > MAX_RUNS:
        raise NunnError(f"its {run_count:,} runs exceed the limit of {MAX_RUNS:,}; split the grid")
    combinations = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    return base, (combinations if axes or not single_runs else []) + single_runs


def _normalize_options(table: Any, title: str) -> Options:
    if not isinstance(table, dict):
        raise NunnError(f"{title} must be a table of options; write it as {title} on its own line")
    options: Options = {}
    for spelling, value in table.items():
        name = normalize_option_name(spelling)
        if name in (*OUTPUT_OPTIONS, "skip_training", "resume"):
            raise NunnError(
                f"{title} cannot have {name}: a sweep trains, and puts all files under --out; "
                "omit it"
            )
        if name in options:
            raise NunnError(f"{title} has {name} twice, once as {spelling}; omit one")
        options[name] = value
    return options
