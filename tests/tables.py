"""A generated table with every kind of column."""

import numpy as np

from nunn.core.dataset import Samples, Table, TextColumn


def create_mixed_samples(task="classification", row_count=300, seed=0):
    rng = np.random.default_rng(seed)
    income, age = rng.normal(50_000, 9000, row_count), rng.uniform(20, 70, row_count)
    colour, days = rng.integers(3, size=row_count), rng.integers(800, size=row_count)
    signal = (income - 50_000) / 9000 + (colour - 1)
    age[::9], colour[::50] = np.nan, -1
    dates = (np.datetime64("2024-01-01") + days.astype("timedelta64[D]")).astype("datetime64[s]")
    dates[::40] = np.datetime64("NaT", "s")
    table = Table((income, age, TextColumn(colour, ("red", "green", "blue")), dates))
    labels = {
        "classification": np.where(signal > 0, "yes", "no"),
        "multi_label": np.column_stack([signal > 0, income > 50_000, signal > 1]),
        "regression": 1000 + 200 * signal,
        "multi_output": np.column_stack([1000 + 200 * signal, income / 1e7]),
    }
    return Samples(table, labels[task], (4,), feature_names=("income", "age", "colour", "date"))
