"""`core.backprop` as kernel launches, which are compiled once and enqueued for every batch.

Samples are processed in chunks of whole batches. A chunk is gathered into float32 buffers, its
batches run on those, and its metrics are summed. Every layer's input has a last column of ones,
and its weights have the biases there, so biases need no kernels of their own.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nunn.backends.opencl import formulas
from nunn.backends.opencl.formulas import render_macros
from nunn.backends.opencl.runtime import Buffer, Kernel, Launch, Runtime
from nunn.backends.protocol import TrainingSpec
from nunn.core import random
from nunn.core.arrays import PIXEL_MAX
from nunn.core.augmentation import KNOT_COUNT
from nunn.core.metrics import DECISION_THRESHOLD, MetricSpec
from nunn.core.network import Network

ROW_ALIGNMENT = 8  # In floats. Rows are padded with zeros, so that vector loads are aligned.
MAX_FUSED_OUTPUTS = 16
NORM_GROUP_COUNT = 128


def get_stride(width: int) -> int:
    """Return the padded length of a row of `width` values and the bias column."""
    return (width // ROW_ALIGNMENT + 1) * ROW_ALIGNMENT


class PlanBuffers(NamedTuple):
    """An `EpochPlan` on the device."""

    order: Buffer
    steps: Buffer
    dropout_keys: Buffer
    sample_weights: Buffer
    affine: Buffer
    elastic_key: Buffer
    elastic_std: Buffer


class Passes:
    """The buffers of a chunk and of a batch, and the kernels between them.

    `states` has a buffer per layer, indexed as [weights or slot, neuron, input].
    """

    def __init__(
        self,
        runtime: Runtime,
        network: Network,
        states: Sequence[Buffer],
        batch_size: int,
        chunk_size: int,
    ) -> None:
        self.runtime, self.states, self.batch_size = runtime, states, batch_size
        self.topology, self.activations = network.topology, network.activations
        self.chunk_size, self.output_count = chunk_size, network.topology[-1]
        self.outputs = runtime.allocate(chunk_size, self.output_count)
        self.targets = runtime.allocate(chunk_size, self.output_count)
        # The layers whose products have their own kernels; `output.cl` does the rest.
        self.unfused_count = len(states) - (self.output_count <= MAX_FUSED_OUTPUTS)
        self.positions = runtime.allocate(chunk_size, dtype=np.int32)
        self.sample_weights = runtime.allocate(chunk_size)
        self.pre_activations = self._allocate_rows(self.topology[1:])
        self.inputs = [runtime.allocate(chunk_size, get_stride(self.topology[0]))]
        self.inputs += self._allocate_rows(self.topology[1:-1])

    def compile_inputs(self, source: Buffer, order: Buffer | None, **distortion: Any) -> Launch:
        macros = render_macros(
            HAS_DISTORTION=bool(distortion),
            KNOT_COUNT=KNOT_COUNT,
            BYTE_SUM_MEAN=random.BYTE_SUM_MEAN,
            BYTE_SUM_STD=random.BYTE_SUM_STD,
            DIVISOR=float(PIXEL_MAX if source.dtype == np.uint8 else 1),
        )
        kernel = Kernel(
            "gather_inputs", macros + formulas.render_random(), source=source,
            order=order or self.positions, has_order=order is not None,
            **self._describe_inputs(0), **distortion,
        )  # fmt: skip
        return self.runtime.compile_rows(kernel, self.chunk_size)

    def compile_targets(
        self, source: Buffer, order: Buffer | None = None, weights: Buffer | None = None
    ) -> Launch:
        kernel = Kernel(
            "gather_targets", source=source, has_class_indices=len(source.shape) == 1,
            order=order or self.positions, has_order=order is not None,
            source_weights=weights or self.sample_weights, has_weights=weights is not None,
            positions=self.positions, **self._describe_outputs(),
        )  # fmt: skip
        return self.runtime.compile_rows(kernel, self.chunk_size)

    def compile_prediction(self) -> list[Launch]:
        launches = [self._compile_forward(index, {}) for index in range(self.unfused_count)]
        return [*launches, self._compile_output(None, [], {})]

    def compile_step(self, spec: TrainingSpec, plan: PlanBuffers) -> list[Launch]:
        """Return the launches of one batch. All deltas are computed before any weight changes."""
        deltas, dropout = self._allocate_rows(self.topology[1:]), self._describe_dropout(spec, plan)
        indices, optimizer = range(self.unfused_count), spec.settings.optimizer
        return [
            *(self._compile_forward(index, dropout) for index in indices),
            self._compile_output(spec, deltas, dropout),
            *(self._compile_backward(index, deltas, dropout) for index in reversed(indices[:-1])),
            *(self._compile_update(i, d, optimizer, plan.steps) for i, d in enumerate(deltas)),
        ]

    def compile_norms(self) -> tuple[list[Launch], Buffer]:
        """Return the launches and their result: [layer, part, max magnitude or sum of squares]."""
        norms = self.runtime.allocate(len(self.states), NORM_GROUP_COUNT, 2)
        kernels = [
            Kernel("norms", norms=norms, layer_index=index, **self._describe_inputs(index),
                   **self._describe_layer(index))
            for index in range(len(self.states))
        ]  # fmt: skip
        return [self.runtime.compile_rows(k, NORM_GROUP_COUNT) for k in kernels], norms

    def compile_metrics(
        self, spec: MetricSpec, has_class_indices: bool, chunk_count: int
    ) -> tuple[list[Launch], Buffer]:
        """Return the launches and their result: per chunk, errors, losses and residuals."""
        metric_count = 1 + len(spec.loss_names) + 2 * self.output_count * spec.is_regression
        metrics = self.runtime.allocate(self.chunk_size, metric_count)
        sums = self.runtime.allocate(chunk_count, metric_count)
        shared = {"metrics": metrics, "metric_count": metric_count}
        score = Kernel(
            "score", formulas.render_losses(spec), threshold=DECISION_THRESHOLD,
            has_class_indices=has_class_indices, is_regression=spec.is_regression,
            **self._describe_outputs(), **shared,
        )  # fmt: skip
        total = Kernel("sum_metrics", sums=sums, chunk_size=self.chunk_size, **shared)
        return [
            self.runtime.compile_rows(score, self.chunk_size),
            self.runtime.compile_rows(total, metric_count),
        ], sums

    def _compile_forward(self, index: int, dropout: dict[str, Any]) -> Launch:
        is_hidden = index < len(self.states) - 1
        definitions = render_macros(IS_HIDDEN=is_hidden)
        hidden = {}
        if is_hidden:
            definitions += self._render_hidden_layer(index, dropout)
            hidden = {"activations": self.inputs[index + 1], "layer_index": index, **dropout}
        kernel = Kernel(
            "forward", definitions, pre_activations=self.pre_activations[index],
            **self._describe_inputs(index), **self._describe_layer(index), **hidden,
        )  # fmt: skip
        shape = self.batch_size, self.topology[index + 1], self.topology[index] + 1
        return self.runtime.compile_product(kernel, shape)

    def _compile_output(
        self, spec: TrainingSpec | None, deltas: list[Buffer], dropout: dict[str, Any]
    ) -> Launch:
        index = len(self.states) - 1
        is_fused = self.unfused_count == index
        has_backward = is_fused and len(deltas) > 1
        cost = spec.settings.cost if spec else None
        definitions = formulas.render_output(self.activations[-1], cost)
        definitions += render_macros(
            FUSED_OUTPUT_COUNT=is_fused * self.output_count, HAS_BACKWARD=has_backward
        )
        training = {"deltas": deltas[-1], **_describe_smoothing(spec)} if spec else {}
        if has_backward:
            definitions += self._render_hidden_layer(index - 1, dropout)
            training |= self._describe_backward(index - 1, deltas) | dropout
        kernel = Kernel(
            "output", definitions, pre_activations=self.pre_activations[-1], **training,
            **self._describe_inputs(index), **self._describe_layer(index),
            **self._describe_outputs(),
        )  # fmt: skip
        return self.runtime.compile_rows(kernel, self.batch_size)

    def _compile_backward(
        self, index: int, deltas: list[Buffer], dropout: dict[str, Any]
    ) -> Launch:
        kernel = Kernel(
            "backward", self._render_hidden_layer(index, dropout), deltas=deltas[index + 1],
            **self._describe_backward(index, deltas), **self._describe_inputs(index + 1),
            **self._describe_layer(index + 1), **dropout,
        )  # fmt: skip
        input_count, neuron_count = self.topology[index + 1 : index + 3]
        return self.runtime.compile_product(kernel, (self.batch_size, input_count, neuron_count))

    def _compile_update(self, index: int, deltas: Buffer, optimizer: str, steps: Buffer) -> Launch:
        kernel = Kernel(
            "update", formulas.render_optimizer(optimizer), deltas=deltas, steps=steps,
            positions=self.positions, batch_size=self.batch_size,
            **self._describe_inputs(index), **self._describe_layer(index),
        )  # fmt: skip
        shape = self.topology[index + 1], self.topology[index] + 1, self.batch_size
        return self.runtime.compile_product(kernel, shape)

    def _render_hidden_layer(self, index: int, dropout: dict[str, Any]) -> str:
        activation = formulas.render_activation(self.activations[index])
        return render_macros(HAS_DROPOUT=bool(dropout)) + formulas.render_random() + activation

    def _describe_dropout(self, spec: TrainingSpec, plan: PlanBuffers) -> dict[str, Any]:
        if not (dropout := spec.settings.dropout):
            return {}
        return {
            "dropout_keys": plan.dropout_keys,
            "dropout_threshold": np.uint32(random.get_dropout_threshold(dropout)),
            "dropout_scale": 1 / (1 - dropout),
            "positions": self.positions,
        }

    def _describe_backward(self, index: int, deltas: list[Buffer]) -> dict[str, Any]:
        return {
            "input_pre_activations": self.pre_activations[index],
            "input_deltas": deltas[index],
            "layer_index": index,
        }

    def _describe_inputs(self, index: int) -> dict[str, Any]:
        count, stride = self.topology[index], get_stride(self.topology[index])
        return {
            "inputs": self.inputs[index],
            "input_count": count,
            "input_stride": stride,
            "is_first_layer": index == 0,
        }

    def _describe_layer(self, index: int) -> dict[str, Any]:
        count = self.topology[index + 1]
        return {"state": self.states[index], "neuron_count": count, "stride": get_stride(count)}

    def _describe_outputs(self) -> dict[str, Any]:
        names = "outputs", "targets", "sample_weights", "output_count"
        return {name: getattr(self, name) for name in names}

    def _allocate_rows(self, widths: Sequence[int]) -> list[Buffer]:
        return [self.runtime.allocate(self.batch_size, get_stride(width)) for width in widths]


def _describe_smoothing(spec: TrainingSpec) -> dict[str, Any]:
    scale, offset = spec.smoothing_coefficients
    return {"target_scale": float(scale), "target_offset": float(offset)}
