"""The back ends under test, by name: each is a function from a `TrainingSpec` to a `Backend`."""

import numpy as np

from nunn.backends.cpu.backend import CpuBackend
from nunn.backends.cpu.cost_model import ExecutionPlan, FirstLayer
from nunn.backends.cpu.program import BLOCK_SIZE
from nunn.backends.cpu.training import LINEAR_OPTIMIZERS
from nunn.backends.reference import ReferenceBackend
from tests.backends.opencl.runs import create_opencl_backend


def make_cpu_factory(thread_count, chunk_size, first_layer):
    """Force an execution plan, or the nearest one that can run the job."""

    def create_backend(spec):
        is_divisible = chunk_size or len(spec.network.layers) > 1
        plan = ExecutionPlan(thread_count if is_divisible else 1, chunk_size, first_layer)
        can_block = spec.settings.optimizer in LINEAR_OPTIMIZERS and spec.batch_size <= BLOCK_SIZE
        if first_layer == FirstLayer.BLOCKED and not can_block:
            plan = plan._replace(first_layer=FirstLayer.GROUPED)
        return CpuBackend(spec, plan)

    return create_backend


COMPILED_BACKENDS = {
    "cpu": CpuBackend,
    "cpu-dense": make_cpu_factory(1, 0, FirstLayer.DENSE),
    "cpu-grouped": make_cpu_factory(1, 0, FirstLayer.GROUPED),
    "cpu-grouped-model-parallel": make_cpu_factory(3, 0, FirstLayer.GROUPED),
    "cpu-masked-model-parallel": make_cpu_factory(2, 0, FirstLayer.MASKED),
    "cpu-blocked-model-parallel": make_cpu_factory(3, 0, FirstLayer.BLOCKED),
    "cpu-masked-data-parallel": make_cpu_factory(3, 7, FirstLayer.MASKED),
    "cpu-grouped-data-parallel": make_cpu_factory(2, 70, FirstLayer.GROUPED),
    "opencl": create_opencl_backend,
}
ALL_BACKENDS = {"numpy": ReferenceBackend, **COMPILED_BACKENDS}


def flatten_parameters(network):
    return np.concatenate([array.ravel() for array in network.parameters])
