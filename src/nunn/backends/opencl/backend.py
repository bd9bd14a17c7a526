"""Training and prediction with the data and the weights on a device, in float32."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nunn.backends.opencl.devices import select_device
from nunn.backends.opencl.passes import Passes, PlanBuffers, get_stride
from nunn.backends.opencl.runtime import Buffer, Launch, Runtime
from nunn.backends.protocol import EncodedSamples, EpochPlan, Snapshot, TrainingSpec
from nunn.core.arrays import Array
from nunn.core.augmentation import build_upsampling_matrix
from nunn.core.losses import LOSSES
from nunn.core.metrics import MetricSums
from nunn.core.network import Layer, Network, count_weights
from nunn.core.optimizers import OPTIMIZERS, StepParameters
from nunn.core.settings import Settings

# A chunk's limits bound its memory and its duration, and the queue's limit keeps Ctrl-C prompt.
MAX_CHUNK_BATCHES, MAX_CHUNK_ELEMENTS, MAX_CHUNK_PRODUCTS = 128, 2**23, 2**33
MAX_QUEUED_CHUNKS = 16
MAX_CHUNK_ROWS = 2**14


class _SamplePipeline(NamedTuple):
    """The launches that precede and follow each chunk of one set of samples."""

    sample_count: int
    gather: list[Launch]
    score: list[Launch]
    sums: Buffer


class OpenClBackend:
    """The constructor compiles and allocates everything, so an unusable device fails there."""

    def __init__(self, spec: TrainingSpec, runtime: Runtime) -> None:
        self._spec, self._runtime, self.description = spec, runtime, runtime.description
        network, batch_size = spec.network, spec.batch_size
        self._states = _upload_states(
            runtime, (network, *spec.slots), 1 + OPTIMIZERS[spec.settings.optimizer].slot_count
        )
        self._plan = plan = _allocate_plan(runtime, spec)

        batch_count = min(_count_chunk_rows(network) // batch_size or 1, MAX_CHUNK_BATCHES)
        chunk_size = min(batch_count * batch_size, spec.epoch_size)
        self._passes = passes = Passes(runtime, network, self._states, batch_size, chunk_size)
        self._step = step = passes.compile_step(spec, plan)
        self._training = self._compile_pipeline(self._passes, spec.train, plan)

        self._evaluations: dict[str, _SamplePipeline] = {}
        self._prediction: list[Launch] = []
        if sets := spec.evaluation_sets:
            size = min(_count_chunk_rows(network), max(len(s.inputs) for s in sets.values()))
            self._evaluation_passes = passes = Passes(runtime, network, self._states, size, size)
            self._prediction = passes.compile_prediction()
            self._evaluations = {name: self._compile_pipeline(passes, sets[name]) for name in sets}

        self._compute_norms, self._norms = self._passes.compile_norms()
        # Drivers defer compilation and allocation until the first launch.
        for pipeline in (self._training, *self._evaluations.values()):
            enqueue_launches(pipeline.gather + pipeline.score, 0, 0)
        enqueue_launches(step + self._prediction + self._compute_norms, 0, 0)
        runtime.record_event()()

    def train_epoch(self, plan: EpochPlan, prefetch: Callable[[], object] | None = None) -> None:
        values = plan._asdict() | (vars(plan.distortions) if plan.distortions else {})
        for name, buffer in self._plan._asdict().items():
            if (value := values.get(name)) is not None and np.size(value):
                self._runtime.write(buffer, np.atleast_1d(value))
        self._run_chunks(
            self._training,
            self._passes.chunk_size,
            lambda count: _enqueue_batches(self._step, count, self._passes.batch_size),
            prefetch,
        )

    def get_training_metrics(self) -> MetricSums:
        return self._read_metrics(self._training)

    def evaluate(self, name: str) -> MetricSums:
        self._run_chunks(
            self._evaluations[name],
            self._evaluation_passes.chunk_size,
            lambda count: enqueue_launches(self._prediction, 0, count),
        )
        return self._read_metrics(self._evaluations[name])

    def create_snapshot(self) -> Snapshot:
        """The copy stays on the device until it is unpacked."""
        runtime, network = self._runtime, self._spec.network
        copies = [runtime.copy(state) for state in self._states]
        enqueue_launches(self._compute_norms, 0, 1)
        norms = runtime.read(self._norms)

        def unpack() -> tuple[Network, tuple[Network, ...]]:
            layers = [
                [Layer(m[:, :count].copy(), m[:, count].copy(), name) for m in runtime.read(copy)]
                for copy, count, name in zip(
                    copies, network.topology, network.activations, strict=False
                )
            ]
            weights, *slots = map(Network, zip(*layers, strict=True))
            return weights, tuple(slots)

        return Snapshot(
            float(norms[..., 0].max()), unpack, lambda: float(norms[..., 1].sum(dtype=float))
        )

    def _compile_pipeline(
        self, passes: Passes, samples: EncodedSamples, plan: PlanBuffers | None = None
    ) -> _SamplePipeline:
        spec, upload, order = self._spec, self._runtime.upload, plan.order if plan else None
        distortion: dict[str, Any] = {}
        if plan and spec.image_shape:
            height, width = map(int, spec.image_shape)
            output_height, output_width = spec.distorted_shape
            distortion = {
                "affine": plan.affine, "elastic_key": plan.elastic_key,
                "elastic_std": plan.elastic_std, "height": height, "width": width,
                "output_width": output_width,
                "y_upsampling": upload(build_upsampling_matrix(output_height)),
                "x_upsampling": upload(build_upsampling_matrix(output_width)),
            }  # fmt: skip
        weights = plan.sample_weights if plan and spec.has_sample_weights else None
        gather = [
            passes.compile_inputs(upload(samples.inputs), order, **distortion),
            passes.compile_targets(upload(samples.targets), order, weights),
        ]
        count = spec.epoch_size if plan else len(samples.inputs)
        score, sums = passes.compile_metrics(
            spec.metric_spec, samples.targets.ndim == 1, -(-count // passes.chunk_size)
        )
        is_scored = not plan or spec.records_training_metrics
        return _SamplePipeline(count, gather, score if is_scored else [], sums)

    def _run_chunks(
        self,
        pipeline: _SamplePipeline,
        chunk_size: int,
        run_chunk: Callable[[int], object],
        prefetch: Callable[[], object] | None = None,
    ) -> None:
        pending: deque[Callable[[], object]] = deque()
        for first in range(0, pipeline.sample_count, chunk_size):
            count = min(chunk_size, pipeline.sample_count - first)
            enqueue_launches(pipeline.gather, first, count)
            run_chunk(count)
            enqueue_launches(pipeline.score, first, count)
            pending.append(self._runtime.record_event())
            if len(pending) > MAX_QUEUED_CHUNKS:
                pending.popleft()()
        if prefetch:
            prefetch()
        for wait in pending:
            wait()

    def _read_metrics(self, pipeline: _SamplePipeline) -> MetricSums:
        names = self._spec.metric_spec.loss_names
        error_count, *sums = self._runtime.read(pipeline.sums).sum(axis=0, dtype=float).tolist()
        residuals = sums[len(names) :] or [0.0] * 2 * self._passes.output_count
        shape = self._spec.network.activations[-1], self._passes.output_count
        losses = {
            name: total / LOSSES[name].get_divisor(*shape)
            for name, total in zip(names, sums, strict=False)
        }
        return MetricSums(
            pipeline.sample_count, int(error_count), losses, np.reshape(residuals, (2, -1))
        )


class OpenClPredictor:
    def __init__(self, network: Network, runtime: Runtime) -> None:
        size, states = _count_chunk_rows(network), _upload_states(runtime, [network], 1)
        self._runtime, self._passes = runtime, Passes(runtime, network, states, size, size)
        self._launches = self._passes.compile_prediction()
        self._gathers: dict[Any, tuple[Buffer, Launch]] = {}
        self._lock = threading.Lock()  # Calls share the buffers.

    def __call__(self, inputs: Array) -> Array:
        with self._lock:
            return self._predict(inputs)

    def _predict(self, inputs: Array) -> Array:
        runtime, passes = self._runtime, self._passes
        dtype = np.uint8 if inputs.dtype == np.uint8 else np.float32
        if dtype not in self._gathers:
            source = runtime.allocate(passes.chunk_size, passes.topology[0], dtype=dtype)
            self._gathers[dtype] = source, passes.compile_inputs(source, None)
        source, gather = self._gathers[dtype]
        outputs = np.empty((len(inputs), passes.output_count), np.float32)
        for first in range(0, len(inputs), passes.chunk_size):
            rows = inputs[first : first + passes.chunk_size]
            runtime.write(source, rows)
            enqueue_launches([gather, *self._launches], 0, len(rows))
            outputs[first : first + len(rows)] = runtime.read(passes.outputs, len(rows))
        return outputs


def create_backend(spec: TrainingSpec) -> OpenClBackend:
    return OpenClBackend(spec, Runtime(select_device(spec.settings.device)))


def create_predictor(network: Network, settings: Settings) -> OpenClPredictor:
    return OpenClPredictor(network, Runtime(select_device(settings.device)))


def enqueue_launches(launches: Sequence[Launch], first: int, count: int) -> None:
    for launch in launches:
        launch(first, count)


def _enqueue_batches(step: Sequence[Launch], sample_count: int, batch_size: int) -> None:
    for first in range(0, sample_count, batch_size):
        enqueue_launches(step, first, min(batch_size, sample_count - first))


def _count_chunk_rows(network: Network) -> int:
    by_memory = MAX_CHUNK_ELEMENTS // sum(network.topology)
    by_duration = MAX_CHUNK_PRODUCTS // count_weights(network.topology)
    return max(1, min(by_memory, by_duration, MAX_CHUNK_ROWS))


def _upload_states(runtime: Runtime, networks: Sequence[Network], size: int) -> list[Buffer]:
    """Return a buffer per layer with `size` matrices: those of `networks`, then zeros."""
    buffers = []
    for layers in zip(*(network.layers for network in networks), strict=True):
        neuron_count, input_count = layers[0].weights.shape
        state = np.zeros((len(layers), neuron_count, get_stride(input_count)), np.float32)
        for matrix, layer in zip(state, layers, strict=True):
            matrix[:, :input_count], matrix[:, input_count] = layer.weights, layer.biases
        buffers.append(runtime.allocate(size, *state.shape[1:]))
        runtime.write(buffers[-1], state)
    return buffers


def _allocate_plan(runtime: Runtime, spec: TrainingSpec) -> PlanBuffers:
    size, allocate = spec.epoch_size, runtime.allocate
    return PlanBuffers(
        order=allocate(size, dtype=np.int32),
        steps=allocate(spec.batch_count, len(StepParameters._fields)),
        dropout_keys=allocate(len(spec.network.layers), 2, dtype=np.uint32),
        sample_weights=allocate(size if spec.has_sample_weights else 1),
        affine=allocate(size if spec.image_shape else 1, 2, 3),
        elastic_key=allocate(2, dtype=np.uint32),
        elastic_std=allocate(1),
    )
