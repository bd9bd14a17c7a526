"""Fits a table column's encoding to its training values."""

from dataclasses import replace

import numpy as np

from nunn.core.arrays import Array, get_probe_slice
from nunn.core.columns import ColumnEncoder, convert_column
from nunn.core.dataset import TextColumn
from nunn.core.scaling import MAX_MAGNITUDE

MAX_CATEGORIES = 100  # Rarer values are encoded like unseen ones, as all zeros.
QUANTILE_PROBE_SIZE = 20_000
PERIOD_DAYS = (1, 7, 365.2425)  # Time of day, day of the week, and season.


def fit_column(
    column: Array | TextColumn, name: str | int, bin_count: int, max_width: int
) -> ColumnEncoder:
    """With a `max_width` of 1, the column gets exactly one output."""
    categories: tuple[str, ...] = ()
    if isinstance(column, TextColumn):
        kind, categories = "category", _select_categories(column, max_width)
        if max_width > 1 and categories:
            has_missing = bool((column.codes < 0).any())
            return ColumnEncoder(
                kind, categories=categories, is_one_hot=True, flags_missing=has_missing
            )
    else:
        kind = "datetime" if column.dtype.kind == "M" else "number"
    values = convert_column(column, ColumnEncoder(kind, categories=categories), name).astype(float)
    # An infinite value is skipped here, because `transform` reports it with its position.
    present = values[np.abs(values) < MAX_MAGNITUDE]
    center = float(present.mean()) if len(present) else 0.0
    flags_missing = max_width > 1 and len(present) < len(values)
    encoder = ColumnEncoder(kind, center, categories=categories, flags_missing=flags_missing)
    if not len(present) or present.min() == present.max():
        return replace(encoder, scale=max(1.0, abs(center)))
    scale = float(present.std()) or 1.0
    edges = _fit_bin_edges(present, center, scale, min(bin_count, max_width - 1))
    periods = _select_periods(present) if kind == "datetime" and max_width > 1 else ()
    return replace(encoder, scale=scale, bin_edges=edges, periods=periods)


def _select_categories(column: TextColumn, max_width: int) -> tuple[str, ...]:
    """Return the most frequent ones, in alphabetical order."""
    counts = np.bincount(column.codes + 1, minlength=len(column.categories) + 1)[1:].tolist()
    # Ties go by text, so that the encoding does not depend on the reader's dictionary order.
    ranked = sorted((-n, text) for n, text in zip(counts, column.categories, strict=True) if n)
    limit = MAX_CATEGORIES if max_width == 1 else min(MAX_CATEGORIES, max_width)
    return tuple(sorted(text for _, text in ranked[:limit]))


def _select_periods(days: Array) -> tuple[float, ...]:
    """Return the periods that `days` span, and within which they vary."""
    span = np.ptp(days)
    return tuple(period for period in PERIOD_DAYS if span > period and np.ptp(days % period) > 1e-6)


def _fit_bin_edges(values: Array, center: float, scale: float, bin_count: int) -> tuple[float, ...]:
    """Return standardised quantiles."""
    if bin_count < 2:
        return ()
    probe = (np.sort(values[get_probe_slice(len(values), QUANTILE_PROBE_SIZE)]) - center) / scale
    # Where most values are equal, the other values still get bins of their own.
    for z in (probe, np.unique(probe)):
        indices = np.linspace(0, len(z) - 1, bin_count + 1).round().astype(int)
        edges = np.unique(z[indices].round(4))
        if len(edges) > bin_count // 2:
            break
    return tuple(edges.tolist()) if len(edges) > 2 else ()
