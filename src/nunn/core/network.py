"""A network is immutable data: a tuple of layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nunn.core.arrays import Array
from nunn.errors import SettingsError

MAX_LAYERS = 100
MAX_NEURONS = 1_000_000
MAX_WEIGHTS = 100_000_000


@dataclass(frozen=True, eq=False)
class Layer:
    weights: Array  # Shape (neuron_count, input_count), as in PyTorch's nn.Linear.
    biases: Array
    activation: str


@dataclass(frozen=True, eq=False)
class Network:
    layers: tuple[Layer, ...]

    @property
    def topology(self) -> tuple[int, ...]:
        """The layer sizes, starting with the input's."""
        return (self.layers[0].weights.shape[1], *(len(layer.biases) for layer in self.layers))

    @property
    def activations(self) -> tuple[str, ...]:
        return tuple(layer.activation for layer in self.layers)

    @property
    def dtype(self) -> np.dtype:
        return self.layers[0].weights.dtype

    @property
    def parameters(self) -> list[Array]:
        """The weights and then the biases of each layer, in order."""
        return [array for layer in self.layers for array in (layer.weights, layer.biases)]

    def replace_parameters(self, parameters: Sequence[Array]) -> "Network":
        return Network(tuple(map(Layer, parameters[::2], parameters[1::2], self.activations)))

    def map_parameters(self, function: Callable[[Array], Array]) -> "Network":
        return self.replace_parameters([function(array) for array in self.parameters])

    def compute_max_abs(self) -> float:
        """Return the largest parameter magnitude, or NaN if any parameter is NaN."""
        return float(np.max([np.abs(array).max() for array in self.parameters]))


@dataclass(frozen=True, eq=False)
class OptimizerState:
    slots: tuple[Network, ...]  # Shaped like the network: SGD's velocity, or Adam's two moments.
    step_count: int = 0


def count_weights(topology: Sequence[int]) -> int:
    return sum(input_count * neuron_count for input_count, neuron_count in pairwise(topology))


def check_topology(topology: Sequence[int]) -> None:
    """Refuse layer sizes past the limits, before anything of that size is allocated."""
    if not 2 <= len(topology) <= MAX_LAYERS:
        raise SettingsError(
            f"a network has 2 to {MAX_LAYERS} layers, counting the input, not {len(topology)}"
        )
    for size in topology:
        if not 1 <= size <= MAX_NEURONS:
            raise SettingsError(f"a layer has 1 to {MAX_NEURONS:,} neurons, not {size:,}")
    if (weight_count := count_weights(topology)) > MAX_WEIGHTS:
        raise SettingsError(
            f"{weight_count:,} weights exceed the limit of {MAX_WEIGHTS:,}; use smaller layers"
        )
