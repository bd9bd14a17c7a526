"""The Train tab's form. Its fields, defaults and validation come from `core.settings.OPTIONS`."""

import csv
from typing import Any, Literal

from msgspec import Struct

from nunn.core.dataset import DataSource
from nunn.core.model import Model
from nunn.core.presets import AUTO_PRESET
from nunn.core.settings import OPTIONS, Settings
from nunn.errors import SettingsError
from nunn.experiments.config import TEST_SIZE, RunConfig
from nunn.lab.model_store import parse_path
from nunn.training.setup import LOADED_MODEL_DEFAULTS, RECIPE_GROUPS, ModelSpec

# The other named data sets would need network access.
DATA_CHOICES = {
    "sample": "MNIST sample",
    "glyphs": "Glyphs",
    "path": "Your own data",
    "recorded": "The model's own data",
}
MAIN_OPTIONS = (
    *("preset", "online", "hidden_layers", "activation", "output_activation", "cost"),
    *("optimizer", "learning_rate", "momentum", "batch", "epochs", "backend"),
)  # The form lists all others under "More options".
FIELD_LABELS = {name: option.label for name, option in OPTIONS.items()} | {
    "dataset": "Data",
    "path": "Path",
    "target": "Target",
    "ignore": "Ignore",
    "include": "Include",
    "test_size": TEST_SIZE.label,
}
LABELS = {name: f"“{label}”" for name, label in FIELD_LABELS.items()}  # For `format_error`.


class TrainForm(Struct):
    overrides: dict[str, str]  # The options that the user set, as typed.
    start_from: str = "new"  # "new", "active" or a run's id.
    data: Literal["sample", "glyphs", "path", "recorded"] = "sample"
    path: str = ""
    target: str = ""
    ignore: str = ""
    include: str = ""
    test_size: str = ""

    def parse_overrides(self) -> dict[str, Any]:
        return {
            name: OPTIONS[name].parse(text) if name in OPTIONS else text
            for name, text in self.overrides.items()
            if text.strip()
        }

    def resolve_values(self, base: Model | None) -> dict[str, str]:
        """Validate the overrides. Return each setting's text, unless it depends on the data."""
        overrides = self.parse_overrides()
        spec = ModelSpec(overrides, LOADED_MODEL_DEFAULTS if base else {}, base)
        values = format_settings(spec.resolve_settings())
        if overrides.get("preset") != AUTO_PRESET:
            return values
        automatic_groups = (*RECIPE_GROUPS, "stopping")
        return {n: text for n, text in values.items() if OPTIONS[n].group not in automatic_groups}

    def create_config(self) -> RunConfig:
        return RunConfig(self.parse_overrides(), self._create_source())

    def _create_source(self) -> DataSource:
        if self.data == "recorded" and self.start_from == "new":
            raise SettingsError("a new model has no data of its own; select another `dataset`")
        if self.data != "path":
            return DataSource(name=None if self.data == "recorded" else self.data)
        return DataSource(
            str(parse_path(self.path)),
            target=_parse_columns(self.target),
            ignore=_parse_columns(self.ignore),
            include=_parse_columns(self.include),
            test_size=TEST_SIZE.parse(self.test_size) if self.test_size.strip() else None,
        )


def format_settings(settings: Settings) -> dict[str, str]:
    return {name: OPTIONS[name].format(value) for name, value in vars(settings).items()}


def _parse_columns(text: str) -> tuple[str, ...]:
    """Split at commas. A name that has a comma is written in double quotes, as in CSV."""
    rows = csv.reader(text[: csv.field_size_limit()].splitlines(), skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())
