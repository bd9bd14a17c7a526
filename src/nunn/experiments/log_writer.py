"""Writes a run's log, a record per epoch."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nunn.core.model import EpochResult
from nunn.files import translate_write_errors
from nunn.formats.run_log import serialize_header, serialize_record
from nunn.training.callbacks import Callback
from nunn.training.trainer import Trainer

CLASSIFICATION_METRICS = ("error_rate", "mse", "cross_entropy")
REGRESSION_METRICS = ("rmse", "mae", "r2")


class RunLogWriter(Callback):
    def __init__(self, path: Path, header: Mapping[str, Any]) -> None:
        self._path = path
        # Unbuffered, so that a reader sees each line at once and a crash loses none.
        self._file = path.open("wb", buffering=0)
        self._write_line(serialize_header(header))

    def on_epoch_end(self, trainer: Trainer, result: EpochResult) -> None:
        self.write_result(result)

    def write_result(self, result: EpochResult) -> None:
        record: dict[str, float | None] = {"epoch": result.epoch}
        if test := result.test:
            names = CLASSIFICATION_METRICS if test.rmse is None else REGRESSION_METRICS
            record |= {name: getattr(test, name) for name in names}
        record |= {"seconds": result.seconds, "samples_per_second": result.samples_per_second}
        if validation := result.validation:
            name = "error_rate" if validation.rmse is None else "rmse"
            record[f"validation_{name}"] = validation.error
        if train := result.train:
            record["train_loss"] = train.loss
            if train.rmse is None:
                record["train_accuracy"] = 1 - train.error_rate
            else:
                record["train_rmse"] = train.rmse
        # JSON has no infinity.
        finite = {
            name: v if v is not None and math.isfinite(v) else None for name, v in record.items()
        }
        self._write_line(serialize_record(finite))

    def close(self) -> None:
        self._file.close()

    def _write_line(self, line: bytes) -> None:
        with translate_write_errors(self._path):
            while line:
                line = line[self._file.write(line) :]
