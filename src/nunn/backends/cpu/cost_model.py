"""Chooses the first layer's kernels and the use of threads, from a job's shape and density.

Costs are rough cycle counts. They only have to rank the alternatives.
"""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from functools import lru_cache, partial
from itertools import pairwise
from math import log2
from typing import NamedTuple

from nunn.backends.cpu.density import Density, measure_density
from nunn.backends.cpu.program import BLOCK_SIZE
from nunn.backends.cpu.target import (
    GROUP_SIZE,
    GROUP_TILE_WIDTH,
    LANES,
    PANEL_WIDTH,
    count_vectors,
    read_cache_sizes,
)
from nunn.backends.cpu.tiling import (
    FMA,
    L2_LOAD,
    LOADING_FMA,
    MIN_SPARSE_SIZE,
    estimate_dense_cycles,
    estimate_masked_cycles,
    is_narrow_layer,
    is_worth_masking,
)
from nunn.core.arrays import Array
from nunn.core.network import count_weights

CYCLES_PER_SECOND = 3e9
SHORT_RUN_SECONDS = 0.002  # After a run this short, workers wait for the next instead of exiting.
THREAD_START, THREAD_WAKE = 250_000, 40_000
BARRIER = 1600
REMOTE_LINE = 30  # Transferring a cache line that another core has written.
STREAMED_ENTRY = 2  # Reading a list entry that another core has written.
OPERATION = 60  # Dispatching an operation.
LIST = 50  # Starting a list of `kernels.groups`, mostly a mispredicted branch.
DISTORTION = 45  # Per vector of pixels.
FORMULA, TRANSPOSITION = 14, 4  # Per vector. A formula is an activation and its derivative.
MIN_SPEEDUP = 1.2  # Required of a doubling of the threads, since these costs are rough.

MAX_WHOLE_BATCH_SIZE = 512


CpuCounter = Callable[[], int]  # Counting reads files, so it is skipped for small jobs.


class FirstLayer(Enum):
    DENSE = auto()
    MASKED = auto()  # Dense or bit-masked, by the density of each batch.
    GROUPED = auto()  # See `kernels.groups`.
    BLOCKED = auto()  # See `kernels.blocks`.


class ExecutionPlan(NamedTuple):
    thread_count: int
    # 0 is model parallelism: each thread keeps its own weights in its cache, and sees the whole
    # batch. Otherwise each thread takes a shard of the batch, this many rows at a time.
    chunk_size: int
    first_layer: FirstLayer


class TrainingJob(NamedTuple):
    topology: tuple[int, ...]
    density: Density
    batch_size: int
    sample_count: int
    is_linear: bool  # Whether the optimizer is.
    is_distorted: bool


def choose_default_kernel(topology: tuple[int, ...]) -> FirstLayer:
    return FirstLayer.MASKED if is_worth_masking(*topology[:2]) else FirstLayer.DENSE


def count_single_row_threads(topology: tuple[int, ...], count_cpus: CpuCounter) -> int:
    """Each thread needs enough first-layer weights to outweigh a barrier."""
    count = topology[0] * topology[1] // 80_000
    return min(count, count_cpus()) if count > 1 and len(topology) > 2 else 1


def plan_training(job: TrainingJob, count_cpus: CpuCounter) -> tuple[ExecutionPlan, float]:
    """Return the fastest plan and the expected seconds per epoch."""
    return _plan_lazily(partial(_plan_training, job), count_cpus)


def plan_prediction(
    topology: tuple[int, ...], inputs: Array, count_cpus: CpuCounter
) -> tuple[ExecutionPlan, float]:
    density = measure_density(inputs) if len(inputs) >= 64 else None
    return _plan_lazily(partial(_plan_prediction, topology, len(inputs), density), count_cpus)


def _plan_lazily(
    create_plan: Callable[[int], tuple[ExecutionPlan, float]], count_cpus: CpuCounter
) -> tuple[ExecutionPlan, float]:
    plan, seconds = create_plan(1)
    is_tiny = seconds * CYCLES_PER_SECOND < 2 * THREAD_WAKE
    return (plan, seconds) if is_tiny else create_plan(count_cpus())


@lru_cache(256)
def _plan_prediction(
    topology: tuple[int, ...], sample_count: int, density: Density | None, cpu_count: int
) -> tuple[ExecutionPlan, float]:
    chunk_size, kernel = _choose_chunk_size(topology), choose_default_kernel(topology)
    row_count = min(sample_count, chunk_size)
    kernels = [kernel]
    if density and topology[0] >= MIN_SPARSE_SIZE:
        kernels = [FirstLayer.DENSE, FirstLayer.MASKED, FirstLayer.GROUPED]
    density, input_count = density or Density(), topology[0]
    costs = {
        item: _estimate_first_product(item, input_count, topology[1], row_count, density)
        + _estimate_indexing(item, input_count, density)
        for item in kernels
    }
    kernel = min(costs, key=costs.__getitem__)
    cycles = costs[kernel] + sum(
        size * estimate_dense_cycles(row_count, count_vectors(width))
        for size, width in pairwise(topology[1:])
    )
    cycles = sample_count * (cycles + FORMULA * sum(map(count_vectors, topology[1:])))
    counts = range(1, min(cpu_count, sample_count) + 1)
    return _choose_fastest(
        (cycles / count, ExecutionPlan(count, chunk_size, kernel)) for count in counts
    )


@lru_cache(256)
def _plan_training(job: TrainingJob, cpu_count: int) -> tuple[ExecutionPlan, float]:
    topology, batch_size = job.topology, job.batch_size
    if job.is_distorted:  # Interpolation widens the strokes.
        inputs, groups = (min(1, 1.3 * value) for value in job.density[:2])
        job = job._replace(density=Density(inputs, groups))
    kernels = [FirstLayer.DENSE]
    if topology[0] >= MIN_SPARSE_SIZE:
        kernels += [FirstLayer.MASKED, FirstLayer.GROUPED]
    plans = []
    for count in range(1, cpu_count + 1):
        chunk_size = min(-(-batch_size // count), _choose_chunk_size(topology))
        if count <= batch_size and (count > 1 or batch_size > MAX_WHOLE_BATCH_SIZE):
            plans += [ExecutionPlan(count, chunk_size, kernel) for kernel in kernels]
        if batch_size <= MAX_WHOLE_BATCH_SIZE and (count == 1 or len(topology) > 2):
            plans += [ExecutionPlan(count, 0, kernel) for kernel in kernels]
            if job.is_linear and batch_size <= BLOCK_SIZE // 2 and len(kernels) > 1:
                plans.append(ExecutionPlan(count, 0, FirstLayer.BLOCKED))
    step_count = job.sample_count / batch_size
    return _choose_fastest((step_count * _estimate_step(job, plan), plan) for plan in plans)


def _estimate_step(job: TrainingJob, plan: ExecutionPlan) -> float:
    """Return the cycles of one training step on the slowest thread."""
    (input_count, *sizes), (thread_count, chunk_size, kernel) = job.topology, plan
    row_count = chunk_size or job.batch_size
    shards = [
        -(-count_vectors(size) // (1 if chunk_size else thread_count)) * LANES
        for size in sizes[:-1]
    ] + sizes[-1:]
    update_cost = 4 if job.is_linear else 11  # Per vector.
    first_vectors = input_count * count_vectors(shards[0])
    later_vectors = sum(
        _count_layer_vectors(shard, size) for shard, size in zip(shards, sizes[1:], strict=False)
    )

    sample_cost = _estimate_indexing(kernel, input_count, job.density)
    shares_lists = kernel == FirstLayer.GROUPED and not chunk_size
    if shares_lists:  # Each thread lists its own groups, and streams the others' lists.
        remote_cost = STREAMED_ENTRY * job.density.groups * input_count / GROUP_SIZE
        sample_cost = (sample_cost + (thread_count - 1) * remote_cost) / thread_count
    first_update_cost: float = update_cost * first_vectors
    if kernel == FirstLayer.BLOCKED:
        product_cost = _estimate_first_product(
            kernel, input_count, shards[0], BLOCK_SIZE, job.density
        )
        sample_cost += 4 * product_cost + _estimate_first_product(
            kernel, input_count, BLOCK_SIZE, BLOCK_SIZE, job.density
        )
        sample_cost += (
            BLOCK_SIZE / 2 * LOADING_FMA * count_vectors(shards[0]) + 5 * OPERATION / row_count
        )
        first_update_cost *= row_count / BLOCK_SIZE
    else:
        sample_cost += 2 * _estimate_first_product(
            kernel, input_count, shards[0], row_count, job.density
        )
        if shares_lists:  # The update is fused, and may be lazy.
            first_update_cost *= 0.6 * (
                _get_active_fraction(job.density, row_count) if job.is_linear else 1.3
            )
    for shard, size in zip(shards, sizes[1:], strict=False):
        sample_cost += 3 * _count_layer_vectors(shard, size) * max(FMA, L2_LOAD / row_count)
    sample_cost += FORMULA * (sum(map(count_vectors, shards)) + 4 * count_vectors(sizes[-1]))
    if job.is_distorted:
        is_shared = not chunk_size and kernel != FirstLayer.BLOCKED
        sample_cost += (
            DISTORTION
            * count_vectors(input_count)
            / (min(thread_count, row_count) if is_shared else 1)
        )
    step_cost: float = TRANSPOSITION * later_vectors + 8 * OPERATION * len(sizes)
    update_cycles = first_update_cost + update_cost * later_vectors

    # A barrier takes longer the more threads wait at it.
    barrier_cost = BARRIER * log2(thread_count)
    if not chunk_size:
        line_count = sum(-(-size // 16) for size in sizes[1:]) * 2 * log2(thread_count)
        barrier_count = 2 * len(sizes) - 3 + job.is_distorted + shares_lists
        return (
            row_count * (sample_cost + REMOTE_LINE * line_count)
            + step_cost
            + update_cycles
            + barrier_cost * barrier_count
        )
    shard_size, vector_count = -(-job.batch_size // thread_count), first_vectors + later_vectors
    line_count = 3 * vector_count * LANES / 16 * (thread_count - 1) / thread_count
    step_cost = (step_cost + 2 * L2_LOAD * vector_count) * -(-shard_size // chunk_size)
    return (
        shard_size * sample_cost
        + step_cost
        + update_cycles / thread_count
        + REMOTE_LINE * line_count
        + 2 * barrier_cost
    )


def _estimate_first_product(
    kernel: FirstLayer, input_count: int, neuron_count: int, row_count: int, density: Density
) -> float:
    """Return the cycles per sample of one product with the first layer's weights."""
    vector_count = count_vectors(neuron_count)
    if kernel == FirstLayer.DENSE:
        return input_count * estimate_dense_cycles(row_count, vector_count)
    if kernel == FirstLayer.MASKED:
        panel_count = -(-vector_count // PANEL_WIDTH)
        masked_cost = (
            density.inputs
            * panel_count
            * estimate_masked_cycles(row_count, vector_count / panel_count)
        )
        return input_count * min(
            masked_cost + 0.3 * panel_count, estimate_dense_cycles(row_count, vector_count)
        )
    tile_count = -(-vector_count // GROUP_TILE_WIDTH)
    entry_cost = max(4.5 * tile_count, GROUP_SIZE * FMA * 1.05 * vector_count)
    list_cost = LIST * tile_count * _get_active_fraction(density, row_count) / row_count
    return (
        input_count
        / GROUP_SIZE
        * ((density.groups + density.has_background / row_count) * entry_cost + list_cost)
    )


def _estimate_indexing(kernel: FirstLayer, input_count: int, density: Density) -> float:
    """Return the cycles to read one sample and to locate its non-zero inputs."""
    factors = {
        FirstLayer.DENSE: 4,
        FirstLayer.MASKED: 8,
        FirstLayer.GROUPED: 2,
        FirstLayer.BLOCKED: 10,
    }
    has_lists = kernel in (FirstLayer.GROUPED, FirstLayer.BLOCKED)
    return (
        factors[kernel] * count_vectors(input_count)
        + has_lists * (0.1 + density.groups) * input_count
    )


def _count_layer_vectors(input_count: int, neuron_count: int) -> int:
    if is_narrow_layer(input_count, neuron_count):
        return neuron_count * count_vectors(input_count)
    return input_count * count_vectors(neuron_count)


def _get_active_fraction(density: Density, row_count: int) -> float:
    """Estimate the fraction of groups with any entry. Non-zero pixels cluster, so it saturates."""
    return 1 if density.has_background else min(1, density.groups * row_count**0.3)


def _choose_chunk_size(topology: tuple[int, ...]) -> int:
    """Weights that exceed the L2 cache are streamed, so many samples should share each pass."""
    is_large = 4 * count_weights(topology) > 3 * read_cache_sizes()[1]
    return min(384 if is_large else 128, max(32, 2**20 // max(topology[1:])))


def _choose_fastest(options: Iterable[tuple[float, ExecutionPlan]]) -> tuple[ExecutionPlan, float]:
    def rank(option: tuple[float, ExecutionPlan]) -> float:
        cycles, (thread_count, _, _) = option
        is_short = cycles < SHORT_RUN_SECONDS * CYCLES_PER_SECOND
        cycles += (THREAD_WAKE if is_short else THREAD_START) * (thread_count - 1)
        return cycles * MIN_SPEEDUP ** log2(thread_count)

    cycles, plan = min(options, key=rank)
    return plan, cycles / CYCLES_PER_SECOND
