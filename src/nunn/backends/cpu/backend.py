"""The `cpu` back end's entry points."""

import logging
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from nunn.backends import reference
from nunn.backends.cpu import cost_model
from nunn.backends.cpu.compiler import can_execute_memory
from nunn.backends.cpu.cost_model import ExecutionPlan, FirstLayer
from nunn.backends.cpu.density import find_background, measure_density
from nunn.backends.cpu.predictor import CpuPredictor, Evaluator, prepare_samples
from nunn.backends.cpu.target import GROUP_TILE_WIDTH, PANEL_WIDTH
from nunn.backends.cpu.training import LINEAR_OPTIMIZERS, TrainingProgram
from nunn.backends.cpu.weights import PackedWeights
from nunn.backends.cpu_count import count_available_cpus
from nunn.backends.protocol import (
    Backend,
    EncodedSamples,
    EpochPlan,
    Predictor,
    Snapshot,
    TrainingSpec,
)
from nunn.core.metrics import MetricSums
from nunn.core.network import Network
from nunn.core.optimizers import OPTIMIZERS
from nunn.core.settings import Settings
from nunn.errors import NunnError

NO_EXECUTABLE_MEMORY = "this system forbids executable memory, which the compiled kernels need"


class CpuBackend:
    def __init__(self, spec: TrainingSpec, plan: ExecutionPlan | None = None) -> None:
        """`plan` overrides the cost model's choice."""
        settings, topology = spec.settings, spec.network.topology
        self._spec, self._count_cpus = spec, _create_cpu_counter(settings)
        samples = prepare_samples(spec.train, topology, spec.image_shape)
        background = find_background(samples.inputs)
        job = cost_model.TrainingJob(
            topology,
            measure_density(samples.inputs, background),
            spec.batch_size,
            spec.epoch_size,
            settings.optimizer in LINEAR_OPTIMIZERS,
            spec.image_shape is not None,
        )
        default_plan, seconds = cost_model.plan_training(job, self._count_cpus)
        self.plan = plan = plan or default_plan
        self.description = f"cpu, {plan.thread_count} thread{'s' * (plan.thread_count > 1)}"
        is_grouped = plan.first_layer in (FirstLayer.GROUPED, FirstLayer.BLOCKED)
        self._weights = PackedWeights(
            spec.network,
            OPTIMIZERS[settings.optimizer].slot_count,
            shard_count=1 if plan.chunk_size else plan.thread_count,
            first_width=GROUP_TILE_WIDTH if is_grouped else PANEL_WIDTH,
        )
        self._weights.pack(spec.slots, first_plane=1)
        self._program = TrainingProgram(
            spec, samples, plan, self._weights, seconds / spec.epoch_size, background
        )
        self._evaluators: dict[str, Evaluator] = {}

    def set_training_data(self, train: EncodedSamples) -> None:
        """Replace the samples with others of the same width and types. Epochs may have any size."""
        topology = self._weights.topology
        self._program.set_samples(prepare_samples(train, topology, self._spec.image_shape))

    def train_epoch(self, plan: EpochPlan, prefetch: Callable[[], object] | None = None) -> None:
        self._program.run(plan)

    def get_training_metrics(self) -> MetricSums:
        return self._program.read_metrics()

    def evaluate(self, name: str) -> MetricSums:
        if name not in self._evaluators:
            samples, spec = self._spec.evaluation_sets[name], self._spec.metric_spec
            self._evaluators[name] = Evaluator(self._weights, samples, spec, self._count_cpus)
        return self._evaluators[name].evaluate()

    def create_snapshot(self) -> Snapshot:
        weights, planes = self._weights, self._weights.planes.copy()
        parameters = planes[0]

        def unpack() -> tuple[Network, tuple[Network, ...]]:
            network, *slots = map(weights.unpack, planes)
            return network, tuple(slots)

        def compute_squared_weight_sum() -> float:
            values = parameters[: weights.weight_size]
            return float(np.einsum("i,i", values, values))

        max_abs = max(np.maximum.reduce(parameters), -np.minimum.reduce(parameters))
        return Snapshot(float(max_abs), unpack, compute_squared_weight_sum)


def create_backend(spec: TrainingSpec) -> Backend:
    return CpuBackend(spec) if _can_run_kernels(spec.settings) else reference.create_backend(spec)


def create_predictor(network: Network, settings: Settings) -> Predictor:
    if not _can_run_kernels(settings):
        return reference.create_predictor(network, settings)
    count_cpus = _create_cpu_counter(settings)
    shard_count = cost_model.count_single_row_threads(network.topology, count_cpus)
    return CpuPredictor(PackedWeights(network, shard_count=shard_count), count_cpus)


def _create_cpu_counter(settings: Settings) -> cost_model.CpuCounter:
    return cache(partial(count_available_cpus, settings.threads))


def _can_run_kernels(settings: Settings) -> bool:
    if can_execute_memory():
        return True
    if settings.backend == "cpu":
        raise NunnError(f"{NO_EXECUTABLE_MEMORY}; set `backend` to numpy")
    _warn_about_fallback()
    return False


@cache
def _warn_about_fallback() -> None:
    logging.getLogger("nunn").warning("Using the slower numpy back end: %s.", NO_EXECUTABLE_MEMORY)
