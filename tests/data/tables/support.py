"""Small tables, and models for them."""

from dataclasses import replace

import numpy as np

from nunn.core.dataset import DataSource, Table, TextColumn
from nunn.core.model import DataRecord
from nunn.data import load_dataset
from nunn.training.setup import ModelSpec


def write_table(path, columns, header=True):
    rows = [columns] * header + list(zip(*columns.values(), strict=True))
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows), "utf-8")
    return path


def create_columns(count=40):
    rng = np.random.default_rng(0)
    return {
        "height": rng.uniform(1, 9, count).round(2).tolist(),
        "slope": rng.choice(["north", "south", "1"], count).tolist(),
        "age": rng.integers(5, 300, count).tolist(),
        "species": ["oak", "ash"] * (count // 2),
    }


def get_values(inputs):
    """Return a list per column, with None for a missing value."""
    columns = inputs.columns if isinstance(inputs, Table) else inputs.T
    return [
        [(*column.categories, None)[code] for code in column.codes]
        if isinstance(column, TextColumn)
        else [value if value == value else None for value in column.tolist()]
        for column in columns
    ]


def build_model(path, **options):
    """Return a model that is fitted to the data, and the data."""

    dataset = load_dataset(path, **options)
    model = ModelSpec({"hidden_layers": [2], "seed": 1}).build_model(dataset.train)
    return replace(model, epochs_trained=1, data=DataRecord(dataset.source, "")), dataset


def create_source(path, **options):
    return DataSource(str(path), **options)
