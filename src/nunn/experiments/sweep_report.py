"""A sweep's summary as an HTML page: the ranking, and the error by epoch, time and option."""

import statistics
from collections import defaultdict
from typing import Any

from nunn.experiments.grid import Grid, describe_options
from nunn.experiments.summary import SweepSummary, TrialResult
from nunn.experiments.trials import describe_dataset
from nunn.report.charts import (
    EPOCH,
    ERROR_RATE,
    MAX_CATEGORY_TICKS,
    SECONDS,
    Quantity,
    Series,
    create_chart,
)
from nunn.report.figures import RMSE, Figure, plot_chart
from nunn.report.names import truncate_name
from nunn.report.page import format_setting, render_template

COLOR_COUNT = 7  # The size of the colour-blind-safe palette. Lower ranks are grey.
MAX_CURVES = 200  # More would only hide each other.


def render_sweep_report(summary: SweepSummary, grid: Grid) -> str:
    names, quantity = summary.names, RMSE if summary.is_regression else ERROR_RATE
    metric = names.validation if summary.has_validation else names.test
    quantity = quantity._replace(
        name=f"{'validation' if summary.has_validation else 'test'} {quantity.name}"
    )
    curves: list[Series] = []
    markers = []
    for rank, configuration in enumerate(summary.configurations, 1):
        for trial, _, epochs, metrics in configuration.finished:
            if metric in metrics and len(curves) < MAX_CURVES:
                name = describe_options(configuration.options | {"seed": trial.settings.seed})
                css_class, point = _get_css_class(rank), (metrics["seconds"], metrics[metric])
                curves.append(Series(name, css_class, [(e["epoch"], e[metric]) for e in epochs]))
                markers.append(Series(name, css_class, [point], "marker", str(rank)))
    scored_results = [result for result in summary.results if metric in result.metrics]
    datasets = dict.fromkeys(result.trial.dataset for result in summary.results)
    varied_names = grid.varied_names
    return render_template(
        "sweep.html",
        title=grid.path.name,
        base={name: value for name, value in grid.base.items() if name not in varied_names},
        summary=summary,
        notes=[note for dataset in datasets for note in describe_dataset(dataset)],
        problems=[
            (describe_options(r.trial.options), problem)
            for r in summary.results
            if (problem := r.metrics.get("warning") if r.metrics else r.status)
        ],
        seconds=sum(epoch["seconds"] for result in summary.results for epoch in result.epochs),
        scope=f"the first {len(curves)} runs" if len(curves) < len(scored_results) else "each run",
        get_css_class=_get_css_class,
        epoch_figure=_plot_series(curves[::-1], EPOCH, quantity),  # The best are drawn on top.
        time_figure=_plot_series(markers[::-1], SECONDS, quantity),
        option_figures={
            name: figure
            for name in varied_names
            if name != "seed" and (figure := _plot_option(name, scored_results, metric, quantity))
        },
    )


def _plot_option(
    name: str, results: list[TrialResult], metric: str, quantity: Quantity
) -> Figure | None:
    """Plot each run's error against its value of the option, with the mean for each value."""
    # A single run that only inherits the option, as from a preset, would bias the comparison.
    explicit = [result for result in results if name in result.trial.explicit_options]
    is_varied = len({str(result.trial.options[name]) for result in explicit}) > 1
    errors: dict[Any, list[float]] = defaultdict(list)
    for result in explicit if is_varied else results:
        value = result.trial.options[name]
        errors[tuple(value) if isinstance(value, list) else value].append(result.metrics[metric])
    if len(errors) < 2:
        return None
    is_sortable = all(isinstance(v, int | float) for v in errors) or name == "hidden_layer"
    values = sorted(errors, key=None if is_sortable else str)
    if isinstance(values[0], int | float) and is_sortable and len(values) > MAX_CATEGORY_TICKS:
        positions, axis = values, Quantity(name)
    else:
        max_length = 66 // min(len(values), MAX_CATEGORY_TICKS)
        labels = [truncate_name(format_setting(value), max_length) for value in values]
        positions, axis = list(range(len(values))), Quantity(name, categories=labels)
    groups = list(zip(positions, map(errors.__getitem__, values), strict=True))
    runs = Series("a run", "other-rank", [(x, y) for x, ys in groups for y in ys], "points")
    means = [(x, statistics.fmean(ys)) for x, ys in groups]
    mean = Series("mean", "rank1", means, "line" if is_sortable else "points")
    return _plot_series([runs, mean], axis, quantity, has_legend=True)


def _plot_series(
    series: list[Series], x: Quantity, y: Quantity, has_legend: bool = False
) -> Figure | None:
    chart = create_chart(series, x, y)
    return plot_chart(chart, has_legend) if chart else None


def _get_css_class(rank: int) -> str:
    return f"rank{rank}" + (" other-rank" if rank > COLOR_COUNT else "")
