"""The report of one run: its curves, the model's test errors, and its first-layer weights."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from nunn.backends.protocol import EncodedSamples
from nunn.core.arrays import Array
from nunn.core.dataset import Samples
from nunn.core.metrics import Scores
from nunn.core.model import EpochResult, Model
from nunn.core.network import Network, count_weights
from nunn.core.settings import Settings
from nunn.report import error_analysis, figures
from nunn.report.charts import ERROR_RATE, Quantity, Series, create_chart
from nunn.report.images import encode_sample_image
from nunn.report.names import truncate_name
from nunn.report.page import render_template
from nunn.training.evaluation import encode_samples, evaluate_encoded

MAX_TARGET_PLOTS = 4  # More targets share one pair of plots.
MAX_RECONSTRUCTIONS = 24


def render_run_report(
    model: Model,
    results: Sequence[EpochResult],
    test_samples: Samples | None,
    *,
    command: str = "",
    data: str = "",
    backend: str = "",
    kept_epoch: int | None = None,
    initial_network: Network | None = None,
    notes: Sequence[str] = (),
) -> str:
    """Return the page for `model`, which is that of `kept_epoch` among `results`.

    With `initial_network`, it also shows how training changed the weights.
    """
    network, cost, kind = model.network, model.settings.cost, model.task.kind
    analysis, change_figure = {"scores": None}, None
    if test_samples is not None:
        analysis = _ANALYZERS[kind](model, encode_samples(model, test_samples))
    if initial_network and kept_epoch and initial_network.topology == network.topology:
        change = network.layers[0].weights - initial_network.layers[0].weights
        change_figure = figures.plot_weights(model, change)
    error = figures.RMSE if kind == "regression" else ERROR_RATE
    loss = Quantity(f"{figures.COST_NAMES.get(cost, cost)} loss")
    return render_template(
        "run.html",
        model=model,
        command=command,
        data=data,
        notes=notes,
        backend=backend,
        settings=asdict(model.settings),
        defaults=asdict(Settings()),
        weight_count=count_weights(network.topology),
        trained=[result for result in results if result.epoch],
        kept_epoch=kept_epoch,
        error_figure=figures.plot_metric(results, "error", error, kept_epoch),
        loss_figure=figures.plot_metric(results, "loss", loss, kept_epoch),
        weight_figure=figures.plot_weights(model),
        change_figure=change_figure,
        **analysis,
    )


def _analyze_classification(model: Model, samples: EncodedSamples) -> dict[str, Any]:
    predictions = error_analysis.predict_classes(model, samples)
    is_small = len(model.task.labels) <= figures.MAX_CLASSES
    error_count = int(np.count_nonzero(predictions.predicted != predictions.expected))
    return {
        # The page shows no test loss, which would take most of the time with many classes.
        "scores": Scores(len(samples.inputs), error_count, np.nan, np.nan, np.nan),
        "predictions": predictions,
        "confusion_figure": is_small and figures.plot_class_predictions(model, predictions),
        "mistakes": {
            row: _encode_image(model, samples.inputs[row]) for row in predictions.find_mistakes()
        },
    }


def _analyze_multi_label(model: Model, samples: EncodedSamples) -> dict[str, Any]:
    label_scores = error_analysis.score_labels(model, samples)
    return {"scores": evaluate_encoded(model, samples), "label_scores": label_scores}


def _analyze_regression(model: Model, samples: EncodedSamples) -> dict[str, Any]:
    rows, worst_count, expected, predicted = error_analysis.compute_residuals(model, samples)
    names = [truncate_name(n) if isinstance(n, str) else f"output {n}" for n in model.task.labels]
    if len(names) <= MAX_TARGET_PLOTS:
        plots = [_plot_residuals(n, expected[:, i], predicted[:, i]) for i, n in enumerate(names)]
    else:
        size = min(expected.size, error_analysis.MAX_SCATTER_POINTS)
        indices = np.random.default_rng(0).choice(expected.size, size, replace=False)
        plots = [_plot_residuals("values", expected.flat[indices], predicted.flat[indices])]
    outputs = np.abs(predicted - expected)[:worst_count].argmax(axis=1)
    worst = [
        (rows[i], names[j], expected[i, j], predicted[i, j]) for i, j in enumerate(outputs.tolist())
    ]
    reconstructions = []
    if len(model.preprocessor.input_shape) > 1 and len(names) == samples.inputs.shape[1]:
        scale = max(1, expected.max())  # The targets of an autoencoder may be 0..255.
        reconstructions = [
            (row, *(_encode_image(model, (y / scale).clip(0, 1)) for y in (target, output)))
            for row, target, output in list(zip(rows, expected, predicted, strict=True))[
                :MAX_RECONSTRUCTIONS
            ]
        ]
    return {
        "scores": evaluate_encoded(model, samples),
        "residual_figures": plots,
        "point_count": len(rows),
        "largest_errors": worst,
        "reconstructions": reconstructions,
    }


_ANALYZERS = {
    "classification": _analyze_classification,
    "multi_label": _analyze_multi_label,
    "regression": _analyze_regression,
}


def _plot_residuals(name: str, expected: Array, predicted: Array) -> list[figures.Figure]:
    """Plot predicted against true values, and residuals against predicted values."""
    true_axis, predicted_axis, residual_axis = (
        Quantity(title, allows_log=False)
        for title in (f"true {name}", f"predicted {name}", "residual (true − predicted)")
    )
    values = np.concatenate([expected, predicted])
    diagonal = [(values.min(),) * 2, (values.max(),) * 2]
    zero_line = [(predicted.min(), 0), (predicted.max(), 0)]
    plots = []
    for points, line, x_axis, y_axis in (
        ((expected, predicted), diagonal, true_axis, predicted_axis),
        ((predicted, expected - predicted), zero_line, predicted_axis, residual_axis),
    ):
        scatter = Series("test samples", "class0", np.column_stack(points).tolist(), "points")
        chart = create_chart([scatter, Series("no error", "ideal", line)], x_axis, y_axis)
        plots += [figures.plot_chart(chart)] if chart else []
    return plots


def _encode_image(model: Model, inputs: Array) -> str | None:
    shape = model.preprocessor.input_shape
    is_image = len(shape) == 2 or shape[2:] == (3,)
    return encode_sample_image(inputs.reshape(shape)) if is_image else None
