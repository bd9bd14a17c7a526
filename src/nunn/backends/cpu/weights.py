"""A network's parameters, packed for the kernels.

A layer is split into panels of adjacent neurons. A panel has a row per input, and is padded with
zeros to whole vectors in both directions. All panels, followed by all biases, form one plane; the
optimizer's slots are further planes of the same layout.

A narrow layer, such as most output layers, would be mostly padding. It is stored transposed: its
panels have a row per neuron, and their `neurons` are those of the previous layer.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nunn.backends.cpu.arena import Arena
from nunn.backends.cpu.target import (
    DOT_TILE_WIDTH,
    GROUP_SIZE,
    LANES,
    LINE_FLOATS,
    PANEL_WIDTH,
    round_up,
)
from nunn.backends.cpu.tiling import is_narrow_layer
from nunn.core.arrays import Array
from nunn.core.network import Layer, Network

PAGE_FLOATS = 1024
GRANULE = max(LANES, 8)  # Ranges start at whole vectors, and at whole bytes of a bit mask.


class Panel(NamedTuple):
    neurons: range
    row_count: int  # With padding.
    offset: int  # In its plane.

    def view(self, plane: Array) -> Array:
        column_count = round_up(len(self.neurons))
        return plane[self.offset : self.offset + self.row_count * column_count].reshape(
            -1, column_count
        )


class PackedWeights:
    """The first layer has `shard_count` shards, with panels of up to `first_width` vectors."""

    def __init__(
        self,
        network: Network,
        slot_count: int = 0,
        shard_count: int = 1,
        first_width: int = PANEL_WIDTH,
    ) -> None:
        self.topology, self.activations = network.topology, network.activations
        self.shard_count, self._size = shard_count, 0
        shards = [
            split_range(range(size), 1 if index else shard_count)
            for index, size in enumerate(self.topology[1:])
        ]
        self.panels: list[list[Panel]] = []
        self.is_narrow = [
            False,
            *(is_narrow_layer(*sizes) for sizes in pairwise(self.topology[1:])),
        ]
        for index, (input_count, neuron_count) in enumerate(pairwise(self.topology)):
            if self.is_narrow[index]:
                spans: Sequence[range] = split_hidden_layers(self.topology, shard_count)[index - 1]
                row_count = round_up(neuron_count, DOT_TILE_WIDTH)
            else:
                width = PANEL_WIDTH if index else first_width
                spans = [span for shard in shards[index] for span in limit_width(shard, width)]
                row_count = round_up(input_count if index else round_up(input_count, GROUP_SIZE))
            self.panels.append([self._add_panel(span, row_count) for span in spans])
        self.weight_size = self._size
        self.biases = [[self._add_panel(shard, 1) for shard in items] for items in shards]
        self.parameter_size = self._size
        # A load is delayed by a store to the same offset in another page, so stagger the planes.
        stride = self._size + (PAGE_FLOATS // 4 - self._size) % PAGE_FLOATS
        self.planes = Arena().allocate(1 + slot_count, stride)
        self.pack([network])

    def pack(self, networks: Sequence[Network], first_plane: int = 0) -> None:
        for network, plane in zip(networks, self.planes[first_plane:], strict=False):
            for packed, unpacked in self._pair_views(plane, network):
                packed[...] = unpacked

    def unpack(self, plane: Array) -> Network:
        layers = (
            Layer(np.empty((size, input_count), np.float32), np.empty(size, np.float32), name)
            for (input_count, size), name in zip(
                pairwise(self.topology), self.activations, strict=True
            )
        )
        network = Network(tuple(layers))
        for packed, unpacked in self._pair_views(plane, network):
            unpacked[...] = packed
        return network

    def _pair_views(self, plane: Array, network: Network) -> list[tuple[Array, Array]]:
        pairs = []
        for index, layer in enumerate(network.layers):
            weights = layer.weights if self.is_narrow[index] else layer.weights.T
            for matrix, panels in (weights, self.panels), (layer.biases[None], self.biases):
                for panel in panels[index]:
                    packed = panel.view(plane)[: len(matrix), : len(panel.neurons)]
                    pairs.append((packed, matrix[:, to_slice(panel.neurons)]))
        return pairs

    def _add_panel(self, neurons: range, row_count: int) -> Panel:
        panel = Panel(neurons, row_count, self._size)
        self._size += round_up(row_count * round_up(len(neurons)), 2 * LINE_FLOATS)
        return panel


@lru_cache(1024)
def split_range(span: range, count: int, granule: int = GRANULE) -> tuple[range, ...]:
    """Split into nearly equal ranges, the longer ones first. Empty ones are omitted."""
    size, longer_count = divmod(-(-len(span) // granule), count)
    cuts = [granule * (index * size + min(index, longer_count)) for index in range(count + 1)]
    return tuple(span[start:stop] for start, stop in pairwise(cuts) if span[start:stop])


def split_hidden_layers(topology: tuple[int, ...], count: int) -> list[tuple[range, ...]]:
    """Threads write later layers' deltas to a shared matrix, so those are split at cache lines."""
    return [
        split_range(range(size), count, LINE_FLOATS if index else GRANULE)
        for index, size in enumerate(topology[1:-1])
    ]


def limit_width(span: range, max_vector_count: int) -> tuple[range, ...]:
    return split_range(span, -(-len(span) // (max_vector_count * LANES)))


def to_slice(span: range, origin: int = 0) -> slice:
    return slice(span.start - origin, span.stop - origin)
