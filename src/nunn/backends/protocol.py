"""What the trainer requires of a back end.

All randomness is in the `EpochPlan`, as arrays or as keys for `core.random`, so every back end
computes the same function and can be compared with the NumPy reference.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple, Protocol

from nunn.core.arrays import Array, iterate_blocks
from nunn.core.augmentation import Distortions
from nunn.core.losses import get_smoothing_coefficients
from nunn.core.metrics import MetricSpec, MetricSums, compute_metric_sums
from nunn.core.network import Network
from nunn.core.random import Key
from nunn.core.settings import Settings

Predictor = Callable[[Array], Array]  # From rows of network inputs to rows of outputs.

MAX_OUTPUT_ELEMENTS = 2**22  # Evaluation holds no more outputs than this at once.


class EncodedSamples(NamedTuple):
    inputs: Array  # C-contiguous, a row per sample: uint8 pixels (meaning pixel / 255) or float32.
    targets: Array  # int32 class indices (one-hot targets), or float32 rows of target outputs.


@dataclass(frozen=True, eq=False)
class TrainingSpec:
    """What is constant throughout a run."""

    network: Network  # The initial weights.
    slots: tuple[Network, ...]  # The initial optimizer state; empty means zeros.
    train: EncodedSamples
    epoch_size: int  # The length of every `EpochPlan.order`.
    settings: Settings
    evaluation_sets: Mapping[str, EncodedSamples] = field(default_factory=dict)
    image_shape: tuple[int, int] | None = None  # If set, every plan has `distortions`.
    has_sample_weights: bool = False  # If set, every plan has `sample_weights`.
    records_training_metrics: bool = False
    is_regression: bool = False

    @property
    def batch_size(self) -> int:
        return self.settings.get_batch_size(self.epoch_size)

    @property
    def batch_count(self) -> int:
        return -(-self.epoch_size // self.batch_size)

    @property
    def distorted_shape(self) -> tuple[int, int]:
        """The shape that the network takes. Distortion also does the downsampling."""
        assert self.image_shape
        height, width = (int(size) // self.settings.downsample for size in self.image_shape)
        return height, width

    @property
    def metric_spec(self) -> MetricSpec:
        return MetricSpec(self.network.activations[-1], self.settings.cost, self.is_regression)

    @property
    def smoothing_coefficients(self) -> tuple[float, float]:
        """(scale, offset): training uses scale * target + offset; metrics use the target."""
        class_count = self.network.topology[-1] if self.train.targets.ndim == 1 else 2
        return get_smoothing_coefficients(self.settings.label_smoothing, class_count)


class EpochPlan(NamedTuple):
    """One epoch. A sample's position is its index in `order`."""

    order: Array  # int32 row indices into `TrainingSpec.train`.
    steps: Array  # A row per batch, with the fields of `StepParameters` as columns.
    dropout_keys: tuple[Key, ...] = ()  # Per hidden layer, for `draw_dropout_mask` by position.
    distortions: Distortions | None = None
    sample_weights: Array | None = None  # float32 by position: the factor of each sample's loss.


class Snapshot(NamedTuple):
    """A cheap copy of a back end's state, which later epochs do not modify."""

    max_abs_parameter: float  # NaN if any parameter is NaN.
    unpack: Callable[[], tuple[Network, tuple[Network, ...]]]  # The network and the slots.
    # Without the biases. A back end provides it if that is cheaper than `unpack`.
    compute_squared_weight_sum: Callable[[], float] | None = None


class Backend(Protocol):
    """A new back end built from a snapshot continues bit for bit as the old one would."""

    description: str  # Such as "cpu, 2 threads".

    def train_epoch(self, plan: EpochPlan, prefetch: Callable[[], object] | None = None) -> None:
        """Train one epoch to completion. While a device works, the host may call `prefetch`."""

    def get_training_metrics(self) -> MetricSums:
        """Return the last epoch's sums, over each batch's outputs just before its update."""

    def evaluate(self, name: str) -> MetricSums:
        """Return the current network's sums on `TrainingSpec.evaluation_sets[name]`."""

    def create_snapshot(self) -> Snapshot: ...


def evaluate_predictor(
    predict: Predictor, samples: EncodedSamples, spec: MetricSpec, output_count: int
) -> MetricSums:
    """Evaluate on the host, in blocks, so that memory does not grow with samples times outputs."""
    blocks = iterate_blocks(len(samples.inputs), output_count, MAX_OUTPUT_ELEMENTS)
    sums = (
        compute_metric_sums(predict(samples.inputs[b]), samples.targets[b], spec) for b in blocks
    )
    return reduce(MetricSums.add, sums)
