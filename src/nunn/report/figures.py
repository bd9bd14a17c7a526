"""SVG figures, which reports embed and notebooks display. They need no plotting library."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup
from PIL import Image, ImageColor

from nunn.core.arrays import Array, get_probe_slice
from nunn.core.dataset import Samples, Table
from nunn.core.metrics import compute_confusion_matrix
from nunn.core.model import EpochResult, Model
from nunn.core.tasks import Classification
from nunn.errors import NunnError
from nunn.files import PathLike, write_atomically
from nunn.report.charts import EPOCH, ERROR_RATE, Chart, Quantity, Series, create_chart
from nunn.report.colors import CLASS_COLORS, SIGN_LEGEND
from nunn.report.diagram import Diagram
from nunn.report.error_analysis import MAX_SCATTER_POINTS, ClassPredictions, predict_classes
from nunn.report.images import encode_png, encode_weight_image
from nunn.report.names import get_feature_names, get_input_names, truncate_name
from nunn.report.page import render_template
from nunn.training.evaluation import compute_outputs, encode_samples

MAX_CLASSES, MAX_NEURONS, MAX_INPUTS = 64, 48, 32
COST_NAMES = {"mse": "MSE", "cross_entropy": "cross-entropy", "poisson": "Poisson"}
RMSE = Quantity("RMSE")
BOUNDARY_RESOLUTION = 320
CHARACTER_WIDTH, LEGEND_HEIGHT, GALLERY_PITCH = 7, 24, 92  # In SVG units, at a font size of 12.


@dataclass(frozen=True)
class Figure:
    title: str
    width: float
    height: float
    body: Markup = field(repr=False)  # SVG elements, styled by `templates/figure.css`.

    @property
    def svg(self) -> str:
        """A standalone SVG document."""
        return render_template("figure.svg", figure=self)

    def save(self, path: PathLike) -> None:
        if Path(path).suffix.lower() != ".svg":
            raise NunnError(f"cannot write {path}: a figure is SVG; end the name in .svg")
        write_atomically(path, self.svg.encode())

    def _repr_svg_(self) -> str:
        return self.svg


class Cell(NamedTuple):
    row: int
    column: int
    css_class: str
    opacity: float
    text: str
    tooltip: str


class _HeatmapAxis(NamedTuple):
    title: str
    labels: list[str]
    start: int
    pitch: int


def plot_chart(
    chart: Chart, has_legend: bool = True, kept_epoch: int | None = None, background: str = ""
) -> Figure:
    """`background` is the URI of an image that fills the axes."""
    entries = [(s.name, s.css_class, s.style) for s in chart.series if has_legend and s.name]
    entries += [("selected epoch", "kept", "line")] * (kept_epoch is not None)
    legend, x, y = [], chart.left, 0
    for name, css_class, style in entries:
        width = 44 + CHARACTER_WIDTH * len(name)
        x, y = (chart.left, y + LEGEND_HEIGHT) if x + width > chart.width else (x, y)
        legend.append((x, y + 12, name, css_class, style))
        x += width
    offset = y + LEGEND_HEIGHT if legend else 0
    values: dict[str, Any] = {"chart": chart, "legend": legend, "offset": offset}
    values |= {"kept_epoch": kept_epoch, "background": background}
    title = f"{chart.y.title} against {chart.x.title}"
    return _create_figure("chart.svg", title, chart.width, chart.height + offset, **values)


def plot_metric(
    results: Sequence[EpochResult], metric: str, quantity: Quantity, kept_epoch: int | None = None
) -> Figure | None:
    """Plot an attribute of `Scores` by epoch. Return None if no result has scores."""
    series = []
    for name in ("train", "validation", "test"):
        scores = ((result.epoch, getattr(result, name)) for result in results)
        series.append(Series(name, name, [(x, getattr(s, metric)) for x, s in scores if s]))
    chart = create_chart(series, EPOCH, quantity)
    return plot_chart(chart, kept_epoch=kept_epoch) if chart else None


def plot_history(results: Sequence[EpochResult]) -> Figure:
    """Plot the loss and the error side by side."""
    scores = [s for result in results[-1:] for s in (result.train, result.validation, result.test)]
    is_regression = any(s and s.rmse is not None for s in scores)
    left = plot_metric(results, "loss", Quantity("loss"))
    right = plot_metric(results, "error", RMSE if is_regression else ERROR_RATE)
    if not (left and right):
        raise NunnError("the history has no scores to plot; train for at least one epoch")
    body = left.body + Markup('<g transform="translate({})">{}</g>').format(left.width, right.body)
    return Figure("loss and error by epoch", left.width + right.width, left.height, body)


def plot_confusion_matrix(model: Model, samples: Samples) -> Figure:
    if not isinstance(model.task, Classification):
        raise NunnError(f"a confusion matrix needs classes, and this is a {model.task.kind} model")
    return plot_class_predictions(model, predict_classes(model, encode_samples(model, samples)))


def plot_class_predictions(model: Model, predictions: ClassPredictions) -> Figure:
    """Beyond `MAX_CLASSES`, the matrix has only the classes that occur in the most mistakes."""
    names, (expected, predicted) = model.task.display_names, predictions[:2]
    classes, title = np.arange(len(names)), "predicted class"
    if len(names) > MAX_CLASSES:
        mistakes = np.concatenate([expected, predicted])[np.tile(expected != predicted, 2)]
        counts = np.bincount(mistakes, minlength=len(names))
        classes = np.sort(np.argsort(-counts, stable=True)[:MAX_CLASSES])
        title += f" (the {MAX_CLASSES} most confused of {len(names):,})"
    is_shown = np.isin(expected, classes) & np.isin(predicted, classes)
    indices = (np.searchsorted(classes, values[is_shown]) for values in (expected, predicted))
    matrix = compute_confusion_matrix(next(indices), next(indices), len(classes))
    max_count = (matrix - np.diag(matrix.diagonal())).max()
    labels, cells = [truncate_name(names[index], 16) for index in classes], []
    for row, column in np.argwhere(matrix).tolist():
        count = int(matrix[row, column])
        opacity = 0.22 if row == column else 0.08 + 0.57 * count / max_count
        tooltip = f"{labels[row]} predicted as {labels[column]}"
        css_class = "correct" if row == column else "incorrect"
        cells.append(Cell(row, column, css_class, opacity, str(count), tooltip))
    cell_width = max(24, 8 + CHARACTER_WIDTH * len(str(matrix.max())), min(84, 420 // len(labels)))
    return _plot_heatmap(cells, labels, labels, "true class", title, cell_width)


def plot_weights(model: Model, weights: Array | None = None) -> Figure:
    """Plot the first layer's weights, or other `weights` of their shape, such as their change."""
    layers, shape = model.network.layers, model.preprocessor.input_shape
    weights = layers[0].weights if weights is None else weights
    neurons, caption = np.arange(len(weights)), SIGN_LEGEND
    if len(weights) > MAX_NEURONS:
        norms = np.linalg.norm(layers[1].weights if layers[1:] else layers[0].weights.T, axis=0)
        neurons = np.argsort(-norms, stable=True)[:MAX_NEURONS]
        caption += f" The {MAX_NEURONS} of {len(weights):,} neurons with the largest "
        caption += "outgoing weights." if layers[1:] else "weights."
    outputs = range(len(weights)) if layers[1:] else model.task.display_names[-len(weights) :]
    labels = [str(outputs[neuron]) for neuron in neurons]
    if len(shape) > 1:  # The channels of a colour image are averaged.
        images = [weights[n].reshape(*shape[:2], -1).mean(axis=2) for n in neurons]
        column_count = max(6, min(12, len(images)))
        size = GALLERY_PITCH * column_count, 106 * math.ceil(len(images) / column_count) + 24
        items = list(zip(map(encode_weight_image, images), labels, strict=True))
        values = {"items": items, "column_count": column_count, "caption": caption}
        return _create_figure("gallery.svg", "first-layer weights", *size, **values)
    names, inputs, title = get_input_names(model.preprocessor), np.arange(weights.shape[1]), "input"
    if len(inputs) > MAX_INPUTS:
        inputs = np.argsort(-np.linalg.norm(layers[0].weights, axis=0), stable=True)[:MAX_INPUTS]
        title += f" (the {MAX_INPUTS} of {len(names):,} with the largest weights)"
    matrix = weights[np.ix_(neurons, inputs)].T
    limit = float(np.abs(matrix).max()) or 1
    cells = [
        Cell(row, column, "negative" if w < 0 else "positive", abs(w) / limit, "", f"{w:.3g}")
        for (row, column), w in np.ndenumerate(matrix)
    ]
    labels = [truncate_name(label, 16) for label in labels]
    caption += f" |w| ≤ {limit:.3g}."
    return _plot_heatmap(cells, [names[i] for i in inputs], labels, title, "neuron", 20, caption)


def plot_decision_boundary(model: Model, samples: Samples) -> Figure:
    """Plot the predicted class over the plane of a model's two features, with `samples` on top."""
    task, preprocessor = model.task, model.preprocessor
    is_numeric = all(column.kind == "number" for column in preprocessor.columns)
    if not isinstance(task, Classification) or preprocessor.feature_count != 2 or not is_numeric:
        raise NunnError("a decision boundary needs a classifier of exactly two numeric features")
    samples = samples.select_rows(get_probe_slice(len(samples), MAX_SCATTER_POINTS))
    inputs, names = samples.inputs, get_feature_names(preprocessor)
    encode_samples(model, samples)  # Raises if they do not fit the model.
    points = np.array(inputs.columns).T if isinstance(inputs, Table) else inputs
    if samples.feature_names and preprocessor.feature_names:
        points = points[:, [samples.feature_names.index(name) for name in names]]
    points, classes = points.astype(float), task.get_class_indices(samples)
    series = [
        Series(truncate_name(name), f"class{index % len(CLASS_COLORS)}", rows.tolist(), "points")
        for index, name in enumerate(task.display_names[:MAX_CLASSES])
        if len(rows := points[classes == index])
    ]
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margins = Series("", "", [low - (high - low) / 20, high + (high - low) / 20], "hidden")
    chart = create_chart([*series, margins], *(Quantity(name, allows_log=False) for name in names))
    assert chart
    fractions = (np.arange(BOUNDARY_RESOLUTION) + 0.5) / BOUNDARY_RESOLUTION
    xs, ys = (axis.low + fractions * (axis.high - axis.low) for axis in (chart.x, chart.y))
    grid = np.stack(np.meshgrid(xs, ys[::-1]), axis=-1).reshape(-1, 2)
    predicted = task.predict_class_indices(compute_outputs(model, Samples(grid, None, (2,))))
    pixels = (predicted % len(CLASS_COLORS)).astype(np.uint8).reshape(BOUNDARY_RESOLUTION, -1)
    image = Image.fromarray(pixels)
    image.putpalette([value for color in CLASS_COLORS for value in ImageColor.getrgb(color)])
    return plot_chart(chart, background=encode_png(image))


def plot_network(source: Model | Sequence[int], **options: Any) -> Figure:
    """Plot nunn-topo's diagram, without Graphviz. `options` are those of `Diagram`."""
    diagram = Diagram(source, **options)
    xs = [text.x + sign * text.width / 2 for text in diagram.texts for sign in (-1, 1)]
    ys, margin, scale = [text.y for text in diagram.texts], 26 * diagram.zoom, 0.75 / diagram.zoom
    size = scale * (max(xs) - min(xs) + 2 * margin), scale * (max(ys) - min(ys) + 2 * margin)
    transform = f"scale({scale:g}) translate({margin - min(xs):.1f} {margin + max(ys):.1f})"
    values = {"diagram": diagram, "transform": transform}
    return _create_figure("network.svg", "network diagram", *size, **values)


def _plot_heatmap(
    cells: list[Cell],
    row_labels: list[str],
    column_labels: list[str],
    row_title: str,
    column_title: str,
    cell_width: int,
    caption: str = "",
) -> Figure:
    cell_height = min(cell_width, max(32, cell_width - 28))
    label_width = CHARACTER_WIDTH * max(map(len, column_labels))
    is_rotated = label_width > cell_width - 2
    left = 32 + CHARACTER_WIDTH * max(map(len, row_labels))
    top = 28 + (label_width if is_rotated else 14)
    width = max(left + cell_width * len(column_labels) + 4, 6.4 * len(caption))
    height = top + cell_height * len(row_labels) + (28 if caption else 4)
    values: dict[str, Any] = {
        "rows": _HeatmapAxis(row_title, row_labels, top, cell_height),
        "columns": _HeatmapAxis(column_title, column_labels, left, cell_width),
    }
    values |= {"cells": cells, "is_rotated": is_rotated, "caption": caption}
    title = f"{row_title} against {column_title}"
    return _create_figure("heatmap.svg", title, width, height, **values)


def _create_figure(
    template: str, title: str, width: float, height: float, /, **values: Any
) -> Figure:
    body = render_template(template, width=width, height=height, **values)
    return Figure(title, round(width), round(height), Markup(body))
