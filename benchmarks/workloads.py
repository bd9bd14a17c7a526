"""A training job to time, its data, and the one procedure that times every toolkit."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers import PEERS, import_peer
from benchmarks.workers import run_in_worker, stop_workers
from nunn.core.arrays import to_float_inputs
from nunn.core.dataset import Dataset, Samples
from nunn.core.model import EpochResult
from nunn.data import load_dataset
from nunn.training.callbacks import Callback
from nunn.training.setup import ModelSpec
from nunn.training.trainer import Trainer

IMAGE_COUNT = 60_000
TABLE_ROWS, TABLE_COLUMNS, TABLE_CLASSES = 1000, 20, 3
ROUND_COUNT = 4
TIME_BUDGET_SECONDS = 0.4  # No further epoch is timed after this.

Timings = dict[str, float | None]  # By peer; None if it cannot run the workload.


@dataclass(frozen=True)
class Workload:
    data: str  # "mnist", "fashion", "standardised", "dense" or "table".
    directory: Path
    sample_count: int  # Per epoch.
    options: dict[str, Any]  # Library options, as for `ModelSpec`.

    def load_samples(self) -> Samples:
        if self.data == "table":
            return _generate_table()
        train = load_images(self.directory).train
        inputs, labels = train.inputs[: self.sample_count], train.labels[: self.sample_count]
        if self.data in ("standardised", "dense"):
            values = to_float_inputs(inputs)
            if self.data == "dense":  # Noise leaves no constant background to skip.
                values += 0.05 * np.random.default_rng(0).standard_normal(values.shape, np.float32)
            return Samples((values - values.mean()) / values.std(), labels, inputs.shape[1:])
        return replace(train, inputs=inputs, labels=labels)

    def create_trainer(self, toolkit: str, epoch_count: int) -> Trainer:
        """A peer is a back end of nunn's trainer: the same weights, orders, rates and clock."""
        samples, options = self.load_samples(), self.options | {"epochs": epoch_count}
        model = ModelSpec(options, {"seed": 1, "backend": "cpu"}).build_model(samples)
        if toolkit == "nunn":
            return Trainer(model, samples)
        return Trainer(
            model, samples, records_training_scores=False, backend_factory=import_peer(toolkit)
        )


def time_epoch(
    toolkit: str, workload: Workload, repeat_count: int = 3, cpu_count: int = 0
) -> float | None:
    """Return the fastest epoch after a warm-up one, or None if `toolkit` cannot run `workload`."""
    return run_in_worker(toolkit, _time_epoch, toolkit, workload, repeat_count, cpu_count=cpu_count)


def time_peers(workload: Workload) -> Timings:
    return {peer: time_epoch(peer, workload) for peer in PEERS}


def time_in_rounds(
    workloads: list[Workload], round_count: int = ROUND_COUNT, restarts_workers: bool = False
) -> tuple[Timings, list[float]]:
    """Return the peers' best times on the first workload, and nunn's on each.

    A machine's speed drifts, so nunn and the two fastest peers alternate for several rounds. In
    the second round those peers get one CPU, and they keep the CPU count that was faster.
    """
    peer_times, cpu_counts = time_peers(workloads[0]), dict.fromkeys(PEERS, 0)
    own_times = [time_epoch("nunn", workload) for workload in workloads]
    for round_index in range(1, round_count):
        if restarts_workers:
            stop_workers()
        for peer in sorted(filter(peer_times.get, peer_times), key=peer_times.get)[:2]:
            cpu_count = 1 if round_index == 1 else cpu_counts[peer]
            if (seconds := time_epoch(peer, workloads[0], cpu_count=cpu_count)) < peer_times[peer]:
                peer_times[peer], cpu_counts[peer] = seconds, cpu_count
        for index, workload in enumerate(workloads):
            own_times[index] = min(own_times[index], time_epoch("nunn", workload))
    return peer_times, own_times


def get_fastest_time(timings: Timings) -> float:
    return min(seconds for seconds in timings.values() if seconds is not None)


@functools.cache
def load_images(directory: Path) -> Dataset:
    dataset = load_dataset(directory)
    if len(dataset.train) != IMAGE_COUNT:
        raise ValueError(f"{directory} has {len(dataset.train):,} images, not {IMAGE_COUNT:,}")
    return dataset


class _TimeBudget(Callback):
    def on_epoch_end(self, trainer: Trainer, result: EpochResult) -> None:
        times = [item.seconds for item in trainer.results[1:]]
        if sum(times) > TIME_BUDGET_SECONDS * (1 if len(times) > 1 else 2):
            trainer.request_stop()


def _time_epoch(toolkit: str, workload: Workload, repeat_count: int) -> float | None:
    try:
        trainer = workload.create_trainer(toolkit, 1 + repeat_count)
    except NotImplementedError:
        return None
    trainer.run([_TimeBudget()])
    return min(result.seconds for result in trainer.results[1:])


def _generate_table() -> Samples:
    """Return overlapping Gaussian clusters."""
    rng = np.random.default_rng(0)
    labels = rng.integers(TABLE_CLASSES, size=TABLE_ROWS)
    centres = rng.normal(0, 0.4, (TABLE_CLASSES, TABLE_COLUMNS))
    return Samples(rng.normal(centres[labels]).astype(np.float32), labels, (TABLE_COLUMNS,))
