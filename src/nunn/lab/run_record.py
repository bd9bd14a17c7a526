"""run.json: what the lab shows of a run, so that listing the runs reads no model file."""

import json
import math
from pathlib import Path

import msgspec
from msgspec import field

from nunn.core.metrics import Scores
from nunn.core.model import EpochResult
from nunn.files import write_atomically
from nunn.lab.history import DownsampledHistory
from nunn.lab.serialization import Json

RECORD_NAME = "run.json"
ACTIVE_STATES = ("loading", "starting", "training")
SPLITS, METRICS = ("train", "validation", "test"), ("loss", "error")


class RunRecord(msgspec.Struct, kw_only=True):
    version: int = 1
    number: int
    state: str = "loading"  # After `ACTIVE_STATES`: finished, stopped, failed or interrupted.
    error: str = ""
    warning: str = ""
    base_name: str = ""  # Of the model that the run started from.
    data: str = ""
    notes: list[str] = field(default_factory=list)
    task: str = ""
    topology: list[int] = field(default_factory=list)
    takes_images: bool = False
    backend: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    progress: Json | None = None  # See `RunProgress.serialize`.
    kept: Json | None = None  # The epoch in `model_file`; see `serialize_epoch`.
    model_file: str | None = None  # In the run's directory.
    is_resumable: bool = False
    saved_path: str | None = None  # Of the user's own copy.


def read_record(directory: Path) -> RunRecord:
    return msgspec.convert(json.loads((directory / RECORD_NAME).read_bytes()), RunRecord)


def write_record(record: RunRecord, directory: Path) -> None:
    write_atomically(directory / RECORD_NAME, json.dumps(msgspec.structs.asdict(record)).encode())


class RunProgress:
    """The learning curves of a run. One thread may append while others read."""

    def __init__(self) -> None:
        self._history = DownsampledHistory(len(SPLITS) * len(METRICS))
        self._latest: EpochResult | None = None
        self._seconds = 0.0

    def append(self, result: EpochResult) -> None:
        splits = (getattr(result, split) for split in SPLITS)
        values = [getattr(scores, metric, math.nan) for scores in splits for metric in METRICS]
        self._history.append(result.epoch, values)
        self._latest, self._seconds = result, self._seconds + result.seconds

    def serialize(self) -> Json | None:
        if not (latest := self._latest):
            return None
        curves = {
            metric: {
                split: self._history.get_rows([row * len(METRICS) + column]).tolist()
                for row, split in enumerate(SPLITS)
            }
            for column, metric in enumerate(METRICS)
        }
        return serialize_epoch(latest) | {"seconds": self._seconds, "curves": curves}


def serialize_epoch(result: EpochResult) -> Json:
    return {"epoch": result.epoch} | {s: _serialize_scores(getattr(result, s)) for s in SPLITS}


def _serialize_scores(scores: Scores | None) -> Json | None:
    """JSON has no infinity, which the training loss of a diverging run can reach."""
    if scores is None or not math.isfinite(scores.loss + scores.error):
        return None
    return {"loss": scores.loss, "error": scores.error, "r2": scores.r2}
