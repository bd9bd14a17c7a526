"""A network's outputs for many rows or for one, and its metrics on a data set."""

import math
import threading

import numpy as np

from nunn.backends.cpu import cost_model
from nunn.backends.cpu.builder import ProgramBuilder, describe_rows
from nunn.backends.cpu.cost_model import CpuCounter, ExecutionPlan
from nunn.backends.cpu.metrics import MetricAccumulator
from nunn.backends.cpu.planner import InputSpec, StepPlanner
from nunn.backends.cpu.program import Opcode
from nunn.backends.cpu.runner import Runner
from nunn.backends.cpu.weights import PackedWeights
from nunn.backends.protocol import EncodedSamples
from nunn.core.arrays import Array
from nunn.core.metrics import MetricSpec, MetricSums
from nunn.core.network import Network


class CpuPredictor:
    def __init__(self, weights: PackedWeights, count_cpus: CpuCounter) -> None:
        self._weights, self._count_cpus = weights, count_cpus
        self._runners: dict[tuple[np.dtype, ExecutionPlan], Runner] = {}
        self._single_row_runners: dict[np.dtype, tuple[Runner, Array, Array]] = {}
        self._single_row_shape = (1, weights.topology[0])
        self._lock = threading.Lock()

    def __call__(self, inputs: Array) -> Array:
        with self._lock:
            if inputs.shape != self._single_row_shape:
                return self._predict_rows(prepare_inputs(inputs, self._weights.topology[0]))
            # Copying a row to a known address is faster than looking up its own.
            planned = self._single_row_runners.get(inputs.dtype)
            runner, row, outputs = planned or self._plan_single_row(inputs)
            row[...] = inputs
            runner.run(0)
            return outputs.copy()

    def set_network(self, network: Network) -> None:
        """Replace the parameters with others for the same layers, and keep the programs."""
        if (network.topology, network.activations) != (
            self._weights.topology,
            self._weights.activations,
        ):
            raise ValueError(
                "the network must have the layer sizes and activations of the original"
            )
        with self._lock:
            self._weights.pack([network])

    def _predict_rows(self, inputs: Array) -> Array:
        outputs = np.empty((len(inputs), self._weights.topology[-1]), np.float32)
        if len(inputs):
            plan, seconds = cost_model.plan_prediction(
                self._weights.topology, inputs, self._count_cpus
            )
            if (key := (inputs.dtype, plan)) not in self._runners:
                builder = ProgramBuilder(plan.thread_count, plan.chunk_size)
                for part_index in range(plan.thread_count):
                    planner = StepPlanner(builder, self._weights, [part_index], plan.chunk_size)
                    _plan_outputs(builder, planner, InputSpec(inputs.dtype, plan.first_layer))
                self._runners[key] = Runner(builder)
            _bind_arrays(self._runners[key], inputs, outputs).run(seconds)
        return outputs

    def _plan_single_row(self, inputs: Array) -> tuple[Runner, Array, Array]:
        weights, row = self._weights, prepare_inputs(inputs, inputs.shape[1]).copy()
        outputs = np.empty((1, weights.topology[-1]), np.float32)
        builder = ProgramBuilder(weights.shard_count)
        planner = StepPlanner(builder, weights, range(weights.shard_count), 1)
        _plan_outputs(
            builder,
            planner,
            InputSpec(row.dtype, cost_model.choose_default_kernel(weights.topology)),
        )
        runner = _bind_arrays(Runner(builder), row, outputs)
        self._single_row_runners[inputs.dtype] = runner, row, outputs
        return self._single_row_runners[inputs.dtype]


class Evaluator:
    """Sums the metrics of a data set. It reads `weights` in place, so it follows their training."""

    def __init__(
        self,
        weights: PackedWeights,
        samples: EncodedSamples,
        spec: MetricSpec,
        count_cpus: CpuCounter,
    ) -> None:
        self._samples = inputs, targets = prepare_samples(samples, weights.topology)
        plan, self._seconds = cost_model.plan_prediction(weights.topology, inputs, count_cpus)
        builder = ProgramBuilder(plan.thread_count, plan.chunk_size)
        has_class_indices = targets.ndim == 1
        self._metrics = MetricAccumulator(builder, spec, weights.topology[-1], has_class_indices)
        for part_index in range(plan.thread_count):
            planner = StepPlanner(builder, weights, [part_index], min(plan.chunk_size, len(inputs)))
            outputs = planner.plan_forward(InputSpec(inputs.dtype, plan.first_layer))[0]
            self._metrics.plan(outputs, planner.plan_targets(has_class_indices))
        self._runner = Runner(builder)
        self._runner.call.sample_count = self._runner.call.batch_size = len(inputs)
        bind_samples(self._runner, self._samples)

    def evaluate(self) -> MetricSums:
        self._metrics.reset()
        self._runner.run(self._seconds)
        return self._metrics.read(len(self._samples.inputs))


def prepare_inputs(inputs: Array, input_count: int) -> Array:
    if inputs.ndim != 2 or inputs.shape[1] != input_count:
        raise ValueError(f"expected rows of {input_count} inputs, not shape {inputs.shape}")
    return np.ascontiguousarray(inputs, np.uint8 if inputs.dtype == np.uint8 else np.float32)


def prepare_samples(
    samples: EncodedSamples, topology: tuple[int, ...], image_shape: tuple[int, int] | None = None
) -> EncodedSamples:
    """Return arrays in the layout that the kernels assume; they check no bounds."""
    input_count = math.prod(image_shape) if image_shape else topology[0]
    inputs, targets = prepare_inputs(samples.inputs, input_count), samples.targets
    if targets.shape not in ((len(inputs),), (len(inputs), topology[-1])):
        raise ValueError(f"targets of shape {targets.shape} do not match the inputs or the network")
    return EncodedSamples(
        inputs, np.ascontiguousarray(targets, np.int32 if targets.ndim == 1 else np.float32)
    )


def bind_samples(runner: Runner, samples: EncodedSamples) -> None:
    runner.call.inputs, runner.call.targets = map(describe_rows, samples)


def _plan_outputs(builder: ProgramBuilder, planner: StepPlanner, inputs: InputSpec) -> None:
    *_, outputs = planner.plan_forward(inputs).values()  # Those of the current part.
    builder.emit(Opcode.WRITE_OUTPUTS, a=outputs, column_count=outputs.shape[1])


def _bind_arrays(runner: Runner, inputs: Array, outputs: Array) -> Runner:
    call = runner.call
    call.sample_count = call.batch_size = len(inputs)
    call.inputs, call.outputs = describe_rows(inputs), describe_rows(outputs)
    return runner
