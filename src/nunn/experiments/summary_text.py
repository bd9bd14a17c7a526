"""A sweep's summary as CSV, and as a table for the terminal."""

import csv
import io
from collections import Counter

from nunn.experiments.grid import format_value
from nunn.experiments.summary import SweepSummary, TrialResult
from nunn.experiments.worker import OK
from nunn.formats.spreadsheet import escape_formula


def format_csv(summary: SweepSummary) -> bytes:
    names = summary.names
    columns = [*summary.results[0].trial.options, names.test]
    columns += ("mae", "r2") * summary.is_regression
    columns += [names.best, "best_epoch", "seconds", "status"]
    columns += (names.validation, names.saved, "saved_epoch") * summary.has_validation
    columns.append("folder")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    for trial, status, _, metrics in summary.results:
        row = trial.options | metrics | {"status": status, "folder": f"runs/{trial.directory.name}"}
        writer.writerow(escape_formula(format_value(row.get(column))) for column in columns)
    return text.getvalue().encode(errors="replace")


def format_table(summary: SweepSummary) -> str:
    metrics, names = summary.column_titles, list(summary.configurations[0].options)
    rows = [["Rank", *names, *metrics.values(), "Seconds", "Runs"]]
    for rank, configuration in enumerate(summary.configurations, 1):
        seconds = configuration.compute_statistic("seconds")
        row = [str(rank) if configuration.compute_statistic(summary.names.validation) else "-"]
        row += [format_value(value) or "-" for value in configuration.options.values()]
        row += [summary.format_statistic(configuration, metric) for metric in metrics]
        row += [f"{seconds.mean:.2f}" if seconds else "-", _count_statuses(configuration.results)]
        rows.append(row)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    alignments = f">{'<' * len(names)}{'>' * len(metrics)}><"
    line_format = "  ".join(f"{{:{a}{width}}}" for a, width in zip(alignments, widths, strict=True))
    title = summary.title
    if any(len(configuration.finished) > 1 for configuration in summary.configurations):
        title += " (mean ± standard deviation over seeds)"
    return "\n".join([title, "", *(line_format.format(*row).rstrip() for row in rows)])


def _count_statuses(results: list[TrialResult]) -> str:
    counts = Counter(result.status.partition(":")[0] for result in results)
    return ", ".join(f"{counts[s]} {s}" for s in sorted(counts, key=lambda status: status != OK))
