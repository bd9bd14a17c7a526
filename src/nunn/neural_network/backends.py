"""The CPU back end for sparse matrices, and its reuse between `partial_fit` calls."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from nunn.backends.cpu.backend import CpuBackend, create_backend
from nunn.backends.cpu.compiler import can_execute_memory
from nunn.backends.protocol import Backend, EncodedSamples, EpochPlan, TrainingSpec
from nunn.core.arrays import Array
from nunn.core.metrics import MetricSums
from nunn.core.network import Network

BLOCK_ELEMENTS = 2**22


class BackendCache:
    """Building a back end takes longer than a small epoch, so `partial_fit` keeps its last one."""

    def __init__(self) -> None:
        self._cached: tuple[CpuBackend | SparseBackend, TrainingSpec] | None = None
        self.network: Network | None = None  # The weights that the back end holds, if reusable.

    def get_backend(self, spec: TrainingSpec) -> Backend:
        network, self.network = self.network, None
        if not can_execute_memory():
            return create_backend(spec)  # The NumPy reference, which also takes a sparse matrix.
        if network and self._cached and _can_continue(self._cached[1], network, spec):
            self._cached[0].set_training_data(spec.train)
            return self._cached[0]
        is_dense = isinstance(spec.train.inputs, np.ndarray)
        backend = CpuBackend(spec) if is_dense else SparseBackend(spec)
        # A back end holds its data, so a large one is released.
        self._cached = (backend, spec) if spec.train.inputs.size <= BLOCK_ELEMENTS else None
        return backend


class SparseBackend:
    """Passes each epoch of a CSR matrix to the CPU back end in dense blocks of whole batches."""

    def __init__(self, spec: TrainingSpec) -> None:
        self._train, self._batch_size = spec.train, spec.batch_size
        feature_count = spec.train.inputs.shape[1]
        batches_per_block = max(1, BLOCK_ELEMENTS // (spec.batch_size * feature_count))
        self._block_size = min(batches_per_block, spec.batch_count) * spec.batch_size
        self._buffer = np.empty((self._block_size, feature_count), np.float32)
        first_block = self._densify_rows(np.arange(self._block_size) % spec.epoch_size)
        self._backend = CpuBackend(replace(spec, train=first_block, epoch_size=self._block_size))
        self._block_metrics: list[MetricSums] = []
        self.description, self.evaluate = self._backend.description, self._backend.evaluate
        self.create_snapshot = self._backend.create_snapshot

    def set_training_data(self, train: EncodedSamples) -> None:
        self._train = train

    def train_epoch(self, plan: EpochPlan, prefetch: Callable[[], object] | None = None) -> None:
        self._block_metrics, batch_size = [], self._batch_size
        for start in range(0, len(plan.order), self._block_size):
            block = slice(start, start + self._block_size)
            rows = plan.order[block]
            steps = plan.steps[start // batch_size : -(-block.stop // batch_size)]
            weights = None if plan.sample_weights is None else plan.sample_weights[block]
            self._backend.set_training_data(self._densify_rows(rows))
            order = np.arange(len(rows), dtype=np.int32)
            self._backend.train_epoch(EpochPlan(order, steps, sample_weights=weights))
            self._block_metrics.append(self._backend.get_training_metrics())

    def get_training_metrics(self) -> MetricSums:
        return reduce(MetricSums.add, self._block_metrics)

    def _densify_rows(self, rows: Array) -> EncodedSamples:
        matrix: Any = self._train.inputs
        inputs = matrix[rows].toarray(out=self._buffer[: len(rows)])
        return EncodedSamples(inputs, self._train.targets[rows])


def _can_continue(cached: TrainingSpec, network: Network, spec: TrainingSpec) -> bool:
    """Whether the back end of `cached`, which now holds `network`, can train `spec`."""
    return (
        type(spec.train.inputs) is type(cached.train.inputs)
        and spec.batch_size == min(cached.batch_size, spec.epoch_size)
        and spec.has_sample_weights == cached.has_sample_weights
        and spec.settings.optimizer == cached.settings.optimizer
        and spec.settings.cost == cached.settings.cost
        and spec.network.activations == network.activations
        and all(map(np.array_equal, spec.network.parameters, network.parameters))
    )
