"""A sweep's results, grouped over seeds and ranked. The CSV, the table and the report show this."""

import math
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

from nunn.experiments.grid import Options, describe_options
from nunn.experiments.trials import Trial
from nunn.experiments.worker import NOT_RUN, OK, read_scores, read_status_and_epochs
from nunn.report.page import format_number


class MetricNames(NamedTuple):
    """Columns of results.csv. `test` and `validation` are also keys of a log's records."""

    test: str  # Of the last epoch.
    best: str  # The lowest test error of any epoch.
    validation: str  # Of the saved model.
    saved: str  # The test error of the saved model, or of the last epoch if there is no split.


def get_metric_names(is_regression: bool) -> MetricNames:
    name = "rmse" if is_regression else "error_rate"
    return MetricNames(name, f"best_{name}", f"validation_{name}", f"saved_{name}")


class TrialResult(NamedTuple):
    trial: Trial
    status: str
    epochs: list[dict[str, Any]]  # The records of its log.
    metrics: dict[str, Any]  # By column of results.csv, and "warning". Empty unless `OK`.


class Statistic(NamedTuple):
    mean: float
    std: float | None  # The sample standard deviation, which needs two seeds.


class ConfigurationSummary(NamedTuple):
    """The trials that differ only in their seed."""

    options: Options
    results: list[TrialResult]

    @property
    def finished(self) -> list[TrialResult]:
        return [result for result in self.results if result.status == OK]

    def compute_statistic(self, metric: str) -> Statistic | None:
        values = [result.metrics[metric] for result in self.results if metric in result.metrics]
        if not values:
            return None
        return Statistic(statistics.fmean(values), statistics.stdev(values) if values[1:] else None)


class SweepSummary:
    """Only a validation error ranks a trial. Trials without one follow, in the grid's order."""

    def __init__(self, results: Sequence[TrialResult]) -> None:
        self.is_regression = results[0].trial.is_regression
        self.names = names = get_metric_names(self.is_regression)
        self.has_validation = any(result.trial.settings.validation for result in results)
        self.has_test = any(result.trial.dataset.test is not None for result in results)
        self.results = sorted(
            results, key=lambda r: (not r.metrics, r.metrics.get(names.validation, math.inf))
        )
        groups: dict[str, ConfigurationSummary] = {}
        for result in results:
            options = {name: v for name, v in result.trial.options.items() if name != "seed"}
            group = groups.setdefault(describe_options(options), ConfigurationSummary(options, []))
            group.results.append(result)
        self.configurations = sorted(
            groups.values(),
            key=lambda g: (
                not g.finished,
                (g.compute_statistic(names.validation) or [math.inf])[0],
            ),
        )

    @property
    def title(self) -> str:
        if not self.has_validation:
            return "Not ranked: no run has a validation split, and the test set never ranks"
        return f"Ranked by {self.names.validation}, the saved model's validation error"

    @property
    def column_titles(self) -> dict[str, str]:
        """The metrics that the table and the report show."""
        noun = "RMSE" if self.is_regression else "error"
        titles = {self.names.validation: f"Validation {noun}"} if self.has_validation else {}
        return titles | ({self.names.saved: f"Test {noun}"} if self.has_test else {})

    def format_error(self, value: float) -> str:
        return format_number(value) if self.is_regression else f"{value:.2%}"

    def format_statistic(self, configuration: ConfigurationSummary, metric: str) -> str:
        if (value := configuration.compute_statistic(metric)) is None:
            return "-"
        if value.std is None:
            return self.format_error(value.mean)
        return f"{self.format_error(value.mean)} ± {self.format_error(value.std).rstrip('%')}"


def read_result(trial: Trial) -> TrialResult:
    status, epochs = read_status_and_epochs(trial.directory)
    if status != OK:
        return TrialResult(trial, status, epochs, {})
    if not (scores := read_scores(trial)):
        return TrialResult(trial, NOT_RUN, epochs, {})
    names, last = get_metric_names(trial.is_regression), epochs[-1]
    metrics = {name: last.get(name) for name in (names.test, "mae", "r2")}
    if last.get(names.test) is not None:
        best = min(epochs, key=lambda epoch: epoch[names.test])
        metrics |= {names.best: best[names.test], "best_epoch": best["epoch"]}
    if scores.get("validation") is None:
        metrics[names.saved] = last.get(names.test)
    else:
        metrics |= {names.validation: scores["validation"], names.saved: scores.get("test")}
        metrics["saved_epoch"] = scores.get("epoch")
    metrics["seconds"] = round(sum(epoch["seconds"] for epoch in epochs), 4)
    metrics["warning"] = scores.get("warning")
    return TrialResult(trial, status, epochs, {k: v for k, v in metrics.items() if v is not None})
