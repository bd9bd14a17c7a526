"""What a model file holds: a network, with all that is needed to use it and to train it further."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nunn.core.dataset import DataSource, ValidationSplit
from nunn.core.metrics import Scores
from nunn.core.network import Network, OptimizerState
from nunn.core.preprocessing import Preprocessor
from nunn.core.settings import Settings
from nunn.core.tasks import Task, create_default_task


@dataclass(frozen=True)
class EpochResult:
    epoch: int  # From 1. Epoch 0 is a loaded model, before any training.
    seconds: float  # All of the training work, and none of the evaluation.
    sample_count: int
    learning_rate: float  # At the epoch's first step.
    train: Scores | None = None  # Of each batch just before its update.
    validation: Scores | None = None
    test: Scores | None = None

    @property
    def samples_per_second(self) -> int:
        return round(self.sample_count / self.seconds) if self.seconds else 0


@dataclass(frozen=True)
class DataRecord:
    """The data that a model was trained on. In a file, the path is relative to that file."""

    source: DataSource
    fingerprint: str


@dataclass(frozen=True, eq=False)
class ResumeState:
    """What an unfinished run needs in order to continue bit for bit."""

    settings: Settings  # The run's own, including the machine settings.
    network: Network  # After the last finished epoch.
    optimizer_state: OptimizerState
    initial_epochs_trained: int  # `Model.epochs_trained` when the run started.
    results: tuple[EpochResult, ...]
    fingerprint: str  # Of the encoded training data.
    averaged_network: Network | None = None
    context: Mapping[str, Any] = field(default_factory=dict)  # JSON data of the calling interface.


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    settings: Settings
    preprocessor: Preprocessor
    task: Task
    optimizer_state: OptimizerState | None = None
    epochs_trained: int = 0  # nuNN's own files do not record it.
    split: ValidationSplit | None = None
    test_scores: Scores | None = None
    validation_scores: Scores | None = None
    chosen_on: str | None = None  # "test" or "validation", if this epoch was selected as the best.
    data: DataRecord | None = None
    resume_state: ResumeState | None = None  # Only in the checkpoint of an unfinished run.

    @property
    def is_fitted(self) -> bool:
        """False for a network that has seen no data, so that its first data can still adapt it."""
        return bool(
            self.epochs_trained
            or self.network.dtype != np.float32  # nuNN's own files are float64.
            or (self.optimizer_state and self.optimizer_state.step_count)
            or self.preprocessor.input_scale != 1
            or self.preprocessor.columns
            or self.task != create_default_task(self.network.topology[-1])
        )

    def replace_network(self, network: Network, state: OptimizerState | None = None) -> "Model":
        """Return the model with other weights, and without what described the previous ones."""
        stale = ("test_scores", "validation_scores", "chosen_on", "resume_state")
        cleared: dict[str, Any] = dict.fromkeys(stale)
        return replace(self, network=network, optimizer_state=state, **cleared)
