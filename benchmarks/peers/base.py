"""The part of a peer that is not timed."""

from collections.abc import Iterable

import numpy as np

from nunn.backends.protocol import Snapshot, TrainingSpec
from nunn.core.arrays import Array, to_float_inputs
from nunn.core.losses import expand_targets


class BasePeer:
    """Holds float32 inputs and targets. A subclass adds `train_epoch` and `get_parameters`."""

    description = "peer"

    def __init__(self, spec: TrainingSpec) -> None:
        self.spec, self.settings = spec, spec.settings
        self.inputs = to_float_inputs(spec.train.inputs)
        scale, offset = spec.smoothing_coefficients
        targets = expand_targets(spec.train.targets, spec.network.topology[-1], self.inputs.dtype)
        self.targets = scale * targets + offset

    def get_parameters(self) -> Iterable[tuple[Array, Array]]:
        """Return each layer's weights, with a row per neuron, and biases."""
        raise NotImplementedError

    def create_snapshot(self) -> Snapshot:
        arrays = [np.array(array) for pair in self.get_parameters() for array in pair]
        network = self.spec.network.replace_parameters(arrays)
        return Snapshot(network.compute_max_abs(), lambda: (network, ()))
