"""Formats predictions as UTF-8 CSV, a block of rows at a time."""

import csv
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import orjson

from nunn.core.arrays import Array
from nunn.formats.spreadsheet import escape_formula


def format_cells(values: Iterable[Any]) -> list[str]:
    """Return each value as a CSV cell, quoted where necessary."""
    if isinstance(values, range):
        return format_matrix(np.arange(values.start, values.stop, values.step)[:, None])
    cells: list[str] = []
    writer = csv.writer(SimpleNamespace(write=cells.append), lineterminator="")
    writer.writerows([escape_formula(str(value))] for value in values)
    return cells


def format_matrix(matrix: Array) -> list[str]:
    """Return the comma-separated cells of each row."""
    # orjson writes the shortest decimal of each float, many times faster than `str`.
    text = orjson.dumps(np.ascontiguousarray(matrix), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text[2:-2].replace("null", "").split("],[")


def join_columns(columns: Sequence[Sequence[str]]) -> bytes:
    lines = map(",".join, zip(*columns, strict=True))
    return "\n".join([*lines, ""]).encode(errors="surrogateescape")
