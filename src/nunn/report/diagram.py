"""Lays out a network diagram, in points with y upwards. `graph` and `figures` render it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from nunn.core.arrays import Array
from nunn.core.model import Model
from nunn.core.network import check_topology, count_weights
from nunn.errors import SettingsError
from nunn.report.colors import MUTED_COLOR, NEGATIVE_COLOR, POSITIVE_COLOR, TEXT_COLOR
from nunn.report.names import get_input_names, truncate_name

MAX_FULL_EDGES, MAX_FULL_NODES = 1_000_000, 20_000
MAX_VISIBLE_NEURONS, RUN_LENGTH = 12, 5  # A larger layer shows two runs of neurons.
MAX_LABELED_EDGES = 40  # Between two layers.

# Sized for a slide. A dense diagram is laid out larger by `zoom`, and then scaled down.
WIDTH, MIN_GAP = 800, 160
HEIGHT, MAX_PITCH, MIN_PITCH, LABELED_PITCH = 420, 72, 3, 104
MAX_LINE_WIDTH, MIN_LINE_WIDTH = 3.6, 0.12  # Thinner lines vanish from a PNG.
MAX_EDGE_COVERAGE = 500  # Of the sum of width times opacity between two layers.
CHARACTER_WIDTH = 0.6  # An estimate, as a fraction of the font size.
LABEL_FONT_SIZE = 15

UNWEIGHTED_COLOR = "#939dab"
FILL_COLORS = {"Input": "#eef1f5", "Hidden": "#f1ebfa", "Output": "#dff3e8"}
SHADE_COUNT = 24  # Of each sign.


class Node(NamedTuple):
    name: str
    x: float
    y: float
    label: str


@dataclass(frozen=True)
class Column:
    neurons: list[int]  # Those that are drawn.
    nodes: list[Node]
    diameter: float
    font_size: float
    fill_color: str


class EdgeStyle(NamedTuple):
    color: str  # #RRGGBB or #RRGGBBAA.
    width: float


class Text(NamedTuple):
    text: str
    x: float  # Of the centre of a box of `width`, within which `anchor` aligns the text.
    y: float
    width: float
    font_size: float
    color: str
    anchor: str  # "start", "middle" or "end", as in SVG.
    is_bold: bool
    is_opaque: bool


class Diagram:
    """A model with its weights, or only layer sizes.

    `full` draws every neuron, and `labels` writes each weight and bias as a number.
    """

    def __init__(
        self,
        source: Model | Sequence[int],
        *,
        full: bool = False,
        labels: bool = False,
        input_names: Sequence[str] = (),
    ) -> None:
        self._model = model = source if isinstance(source, Model) else None
        topology = source.network.topology if isinstance(source, Model) else tuple(source)
        _check_size(topology, full, labels, input_names)
        self._topology, self._has_labels = topology, labels and model is not None
        row_counts = [
            size if full or size <= MAX_VISIBLE_NEURONS else 2 * RUN_LENGTH + 1 for size in topology
        ]
        max_rows = max(row_counts)
        self.zoom = zoom = max(1, max_rows * MIN_PITCH / HEIGHT)
        # Layers share one pitch, and no gap is much wider than it is high.
        pitch = min(MAX_PITCH, HEIGHT / min(max_rows, MAX_VISIBLE_NEURONS))
        pitches = [zoom * min(pitch, HEIGHT / row_count) for row_count in row_counts]
        gap = zoom * max(MIN_GAP, min(WIDTH / (len(topology) - 1), pitch * max_rows, HEIGHT))
        if self._has_labels:
            pitches = [LABELED_PITCH * (max_rows / size) ** 0.5 for size in topology]
            gap = 230 + 10 * max(a * b for a, b in pairwise(topology))
        self._top = max(count * p for count, p in zip(row_counts, pitches, strict=True)) / 2
        self.texts: list[Text] = []
        self.columns = [
            self._create_column(index, index * gap, row_counts[index], pitches[index])
            for index in range(len(topology))
        ]
        # Between each two columns, a style per edge, in the order of `itertools.product`.
        self._edge_styles = [self._create_edges(index) for index in range(1, len(topology))]
        if model and model.preprocessor.feature_names and not model.preprocessor.takes_pixels:
            input_names = input_names or get_input_names(model.preprocessor)
        self._add_names(self.columns[0], input_names, "end")
        if model:
            names = model.task.display_names[-topology[-1] :]  # One output is the second class's.
            is_informative = names != tuple(map(str, range(len(model.task.labels))))[-len(names) :]
            self._add_names(self.columns[-1], names if is_informative else (), "start")
        self._add_legend(gap * (len(topology) - 1) / 2)

    def iterate_edges(self) -> Iterator[tuple[tuple[Node, Node], EdgeStyle]]:
        for (left, right), styles in zip(pairwise(self.columns), self._edge_styles, strict=True):
            yield from zip(product(left.nodes, right.nodes), styles, strict=True)

    def _create_column(self, index: int, x: float, row_count: int, pitch: float) -> Column:
        size, model, zoom = self._topology[index], self._model, self.zoom
        role = {0: "Input", len(self._topology) - 1: "Output"}.get(index, "Hidden")
        title = f"Hidden {index}" if role == "Hidden" and len(self._topology) > 3 else role
        detail = f"{size:,}"
        if model and index:
            detail += f" · {model.network.activations[index - 1]}"
        elif model and len(shape := model.preprocessor.input_shape) > 1:
            detail += f" ({' × '.join(map(str, shape))})"
        elif model and model.preprocessor.columns:  # The weights do not apply to the raw values.
            detail += " · standardised"
        elif model and model.preprocessor.input_scale != 1:
            detail += f" · times {model.preprocessor.input_scale:.3g}"
        self._add_text(title, x, self._top + 48 * zoom, 22, TEXT_COLOR, is_bold=True)
        self._add_text(detail, x, self._top + 22 * zoom, 18)

        neurons = list(range(size))
        if row_count < size:
            shape = model.preprocessor.input_shape if model and not index else ()
            neurons = _select_neurons(size, shape)
            self._add_text("⋮", x, 0, 26, TEXT_COLOR)
        diameter = 64 if self._has_labels else 0.8 * min(pitch, 56 * zoom)
        font_size = diameter * min(0.45, 1.3 / len(str(size - 1)))
        labels = [str(neuron) if diameter >= 20 * zoom else "" for neuron in neurons]
        if model and self._has_labels and index:
            labels = [_format_number(bias) for bias in model.network.layers[index - 1].biases]
        elif self._has_labels:  # A bare index would look like an input value.
            labels = [f"x{neuron}" for neuron in neurons]
        font_size = LABEL_FONT_SIZE + 1 if self._has_labels else font_size
        rows = [row for row in range(row_count) if row_count == size or row != RUN_LENGTH]
        nodes = [
            Node(f"n{index}_{neuron}", x, ((row_count - 1) / 2 - row) * pitch, label)
            for neuron, row, label in zip(neurons, rows, labels, strict=True)
        ]
        return Column(neurons, nodes, diameter, font_size, FILL_COLORS[role])

    def _create_edges(self, index: int) -> list[EdgeStyle]:
        left, right = self.columns[index - 1 : index + 1]
        edge_count = len(left.nodes) * len(right.nodes)
        density = max(1, edge_count / MAX_VISIBLE_NEURONS**2) ** 0.25
        if self._model is None:
            width = self.zoom * max(MIN_LINE_WIDTH, MAX_LINE_WIDTH / 3 / density**2)
            return [EdgeStyle(UNWEIGHTED_COLOR, round(width, 2))] * edge_count
        weights = self._model.network.layers[index - 1].weights
        weights = weights[np.ix_(right.neurons, left.neurons)].T.ravel()
        if self._has_labels:
            for weight, (x, y) in zip(weights, _position_labels(left, right), strict=True):
                color = NEGATIVE_COLOR if weight < 0 else POSITIVE_COLOR
                self._add_text(_format_number(weight), x, y, LABEL_FONT_SIZE, color, is_opaque=True)
        else:
            x, y = (left.nodes[0].x + right.nodes[0].x) / 2, -self._top - 10 * self.zoom
            self._add_text(f"|w| ≤ {np.abs(weights).max():.3g}", x, y, 14)
        return _create_edge_styles(weights, density, self.zoom, 0.5 if self._has_labels else 0.2)

    def _add_names(self, column: Column, names: Sequence[str], anchor: str) -> None:
        if names and column.diameter >= 13 * self.zoom:
            for neuron, node in zip(column.neurons, column.nodes, strict=True):
                x = node.x + (0.5 * column.diameter + 8) * (1 if anchor == "start" else -1)
                self._add_text(truncate_name(names[neuron], 40), x, node.y, 17, TEXT_COLOR, anchor)

    def _add_legend(self, x: float) -> None:
        zoom, topology = self.zoom, self._topology
        y = -self._top - (44 if self._model and not self._has_labels else 20) * zoom
        caption = f"{count_weights(topology):,} weights, {sum(topology[1:]):,} biases"
        if self._model:
            self._add_text("— orange is positive", x - 8 * zoom, y, 16, POSITIVE_COLOR, "end")
            self._add_text("— blue is negative", x + 8 * zoom, y, 16, NEGATIVE_COLOR, "start")
            caption += " (in the circles)" if self._has_labels else "; thicker is larger"
            y -= 24 * zoom
        self._add_text(caption, x, y, 16)

    def _add_text(
        self,
        text: str,
        x: float,
        y: float,
        font_size: float,
        color: str = MUTED_COLOR,
        anchor: str = "middle",
        *,
        is_bold: bool = False,
        is_opaque: bool = False,
    ) -> None:
        font_size *= self.zoom
        # Capitals and East Asian characters are wider than the average.
        em_count = sum(
            CHARACTER_WIDTH if char < "\u2e80" and not char.isupper() else 1 for char in text
        )
        width = (em_count + 0.4 * is_opaque) * font_size
        x += {"start": width, "middle": 0, "end": -width}[anchor] / 2
        self.texts.append(Text(text, x, y, width, font_size, color, anchor, is_bold, is_opaque))


def _check_size(
    topology: tuple[int, ...], full: bool, labels: bool, input_names: Sequence[str]
) -> None:
    check_topology(topology)
    if full and (count_weights(topology) > MAX_FULL_EDGES or sum(topology) > MAX_FULL_NODES):
        raise SettingsError(
            f"`full` draws at most {MAX_FULL_EDGES:,} edges and {MAX_FULL_NODES:,} nodes, and this "
            f"network has {count_weights(topology):,} and {sum(topology):,}; omit `full`"
        )
    max_edge_count = max(a * b for a, b in pairwise(topology))
    if labels and (max_edge_count > MAX_LABELED_EDGES or max(topology) > MAX_VISIBLE_NEURONS):
        raise SettingsError(
            f"`labels` fits {MAX_VISIBLE_NEURONS} neurons in a layer and {MAX_LABELED_EDGES} "
            f"weights between two, and this network has {max(topology):,} and {max_edge_count:,}; "
            "omit `labels`"
        )
    if input_names and len(input_names) != topology[0]:
        raise SettingsError(
            f"`input_names` has {len(input_names)} name(s), but the network has {topology[0]:,} "
            "input(s); give a name for each"
        )


def _select_neurons(size: int, shape: tuple[int, ...]) -> list[int]:
    """Return the first and the last neurons or, of an image, central ones: corners are blank."""
    starts = [0, size - RUN_LENGTH]
    if len(shape) > 1 and min(shape[:2]) > RUN_LENGTH:
        stride, rows = size // shape[0], (shape[0] // 3, 2 * shape[0] // 3)
        starts = [row * stride + (stride - RUN_LENGTH) // 2 for row in rows]
    return [start + offset for start in starts for offset in range(RUN_LENGTH)]


def _format_number(value: float) -> str:
    number_format = ".1g" if abs(value) < 0.005 else ".2f" if abs(value) < 100 else ".3g"
    return format(value, f"+{number_format}").replace("-", "−")


def _position_labels(left: Column, right: Column) -> list[tuple[float, float]]:
    """Put each label on its edge, where it is furthest from other edges and earlier labels."""
    y0, y1 = np.array([(a.y, b.y) for a, b in product(left.nodes, right.nodes)]).T[..., None]
    fractions = np.linspace(0.2, 0.8, 61)
    xs = left.nodes[0].x + fractions * (right.nodes[0].x - left.nodes[0].x)
    positions: list[tuple[float, float]] = []
    all_ys = y0 + fractions * (y1 - y0)  # [edge, candidate]
    for edge, ys in enumerate(all_ys):
        distances = np.abs(np.delete(all_ys, edge, axis=0) - ys)
        scores = distances.min(axis=0, initial=2 * LABEL_FONT_SIZE) - np.abs(fractions - 0.4)
        for x, y in positions:
            dx, dy = abs(xs - x) / LABEL_FONT_SIZE, abs(ys - y) / LABEL_FONT_SIZE
            scores -= 1000 * ((dx < 3.8) & (dy < 1.4))  # The labels would overlap.
        positions.append((float(xs[scores.argmax()]), float(ys[scores.argmax()])))
    return positions


def _create_edge_styles(
    weights: Array, density: float, zoom: float, min_opacity: float
) -> list[EdgeStyle]:
    """Colour gives the sign; opacity and width give the magnitude, relative to the largest."""
    magnitudes = np.abs(weights)
    shades = np.rint(magnitudes / (magnitudes.max() or 1) * (SHADE_COUNT - 1)).astype(int)
    fractions = np.linspace(0, 1, SHADE_COUNT)
    # With more edges, lines get thinner and small weights fade, so that large ones stay visible.
    widths = np.maximum(MIN_LINE_WIDTH, MAX_LINE_WIDTH / density**1.5 * (0.2 + 0.8 * fractions))
    opacities = np.maximum(min_opacity / density**2.5, fractions ** (0.8 * density**0.8))
    opacities *= min(1, MAX_EDGE_COVERAGE / (opacities * widths)[shades].sum())
    styles = [
        EdgeStyle(f"{color}{math.ceil(255 * opacity):02x}", round(zoom * float(width), 2))
        for color in (POSITIVE_COLOR, NEGATIVE_COLOR)
        for width, opacity in zip(widths, opacities, strict=True)
    ]
    return [styles[shade] for shade in (shades + SHADE_COUNT * (weights < 0)).tolist()]
