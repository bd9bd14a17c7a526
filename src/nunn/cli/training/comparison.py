"""Scores several models on the same test samples, a column each."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from nunn.cli.progress import DownloadProgress
from nunn.cli.training.summary import format_data_rows, format_rows, format_scores
from nunn.core.model import DataRecord, Model
from nunn.errors import SettingsError
from nunn.experiments.config import OUTPUT_OPTIONS, RunConfig
from nunn.experiments.data_record import is_recorded_data
from nunn.experiments.run import Run
from nunn.formats.model_file import load_model


def compare_models(configs: Sequence[RunConfig]) -> str:
    if not configs[0].skip_training:
        raise SettingsError(
            "training starts from one `load`; add `skip_training` to compare several"
        )
    for name in OUTPUT_OPTIONS:
        if getattr(configs[0], name):
            raise SettingsError(f"`{name}` takes one model; give `load` once, or omit `{name}`")
    models = [load_model(config.load) for config in configs if config.load]
    record = _select_record(configs[0], models)
    # With one record, all are scored on the same data, and on none of a model's training rows.
    pairs = zip(configs, models, strict=True)
    runs = [Run(config, replace(model, data=record)) for config, model in pairs]
    columns = []
    for run in runs:
        with closing(DownloadProgress()) as progress:
            run.prepare(run.load_dataset(progress))
        model = run.initial_model
        assert model.test_scores
        heading = {
            "Model": str(run.config.load),
            "Network": "-".join(map(str, model.network.topology)),
        }
        cells = heading | format_scores(model.test_scores)
        columns.append((cells, max(map(len, cells.values()))))
    rows = [
        (label, "  ".join(cells.get(label, "-").ljust(width) for cells, width in columns).rstrip())
        for label in dict.fromkeys(label for cells, _ in columns for label in cells)
    ]
    return f"{format_rows(format_data_rows(runs[0].dataset))}\n\n{format_rows(rows)}"


def _select_record(config: RunConfig, models: Sequence[Model]) -> DataRecord | None:
    """Return the record of the models that were trained on the data to be scored."""
    records = [m.data for m in models if m.data and is_recorded_data(config.source, m.data)]
    # Each model selects its own columns.
    records = [
        replace(r, source=replace(r.source, target=(), ignore=(), include=())) for r in records
    ]
    if len({record.source for record in records}) > 1:
        raise SettingsError(
            "the models record different data or hold-outs; name a test set with `path`"
        )
    return records[0] if records else None
