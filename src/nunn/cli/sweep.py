"""nunn-sweep: run every combination in a grid file, and rank the results."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nunn.cli import common
from nunn.cli.progress import DownloadProgress, create_progress_bar, log_to_stderr
from nunn.cli.signals import SignalInterrupt, raise_on_signals

if TYPE_CHECKING:
    from nunn.experiments.sweep import Sweep

MAX_JOB_COUNT = 1024


@common.define_command("nunn-sweep")
@click.argument("grid_path", metavar="GRID.toml", type=common.FILE)
@click.option(
    "--out", required=True, type=common.DIRECTORY, metavar="DIR", help="The output directory."
)
@click.option(
    "--jobs",
    type=click.IntRange(1, MAX_JOB_COUNT),
    metavar="N",
    help="The number of concurrent runs. By default, one per CPU.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
def main(grid_path: Path, out: Path, jobs: int | None, scheduler: str | None) -> None:
    """Train a network for each combination of options in GRID.toml, and rank them.

    The keys are nunn-mnist's long option names. Repeating the command resumes the sweep.

    \b
      [base]                      # for all runs
      epoch_cnt = 30
      [grid]                      # every combination
      activation = ["tanh", "relu"]
      seed = [1, 2, 3]
      [[run]]                     # and a single run
      preset = "fast"
    """
    common.limit_blas_threads()  # The workers inherit this.
    from nunn.experiments.grid import read_grid
    from nunn.experiments.summary_text import format_table
    from nunn.experiments.sweep import REPORT_FILE, RESULTS_FILE, Sweep
    from nunn.experiments.worker import FINAL_STATUSES, OK

    with raise_on_signals(), log_to_stderr():
        try:
            grid = read_grid(grid_path)
            for options in (grid.base, *grid.runs):
                if isinstance(options.get("load"), str):
                    options["load"] = common.resolve_model_path(options["load"])
            with closing(DownloadProgress()) as progress:
                sweep = Sweep(grid, out, progress)
            _execute_sweep(sweep, jobs, scheduler)
        except SignalInterrupt as interrupt:
            raise common.CommandError(
                f"{interrupt}; repeat the command to resume", interrupt.exit_code
            ) from None
    click.echo(format_table(sweep.summarize()))
    click.echo(f"\nResults: {out / RESULTS_FILE}\nReport : {out / REPORT_FILE}")
    statuses = [result.status for result in sweep.results.values()]
    if failures := [status for status in statuses if status not in FINAL_STATUSES]:
        raise common.CommandError(
            f"{len(failures)} of {len(statuses)} runs did not finish ({failures[0]}); "
            "repeat the command to retry them"
        )
    if OK not in statuses:
        raise common.CommandError("every run diverged; use lower learning rates")


def _execute_sweep(sweep: "Sweep", jobs: int | None, scheduler: str | None) -> None:
    from nunn.experiments.grid import describe_options
    from nunn.experiments.trials import describe_dataset

    summary, pending_count = sweep.summarize(), len(sweep.pending)
    for dataset in dict.fromkeys(trial.dataset for trial in sweep.pending):
        click.echo("Data: " + "\n      ".join(describe_dataset(dataset)), err=True)
    click.echo(f"Runs: {len(sweep.results)}, of which {pending_count} to do", err=True)
    with (
        create_progress_bar(pending_count, "run") as bar,
        closing(sweep.execute(jobs, scheduler)) as results,
    ):
        for number, (trial, status, _, metrics) in enumerate(results, 1):
            scores = [
                f"{title[0].lower()}{title[1:]} {summary.format_error(metrics[name])}"
                for name, title in summary.column_titles.items()
                if name in metrics
            ]
            outcome = "; ".join(filter(None, [", ".join(scores) or status, metrics.get("warning")]))
            name = describe_options(trial.options) or "the base settings"
            bar.update()
            with bar.external_write_mode():
                click.echo(f"[{number}/{pending_count}] {name}: {outcome}", err=True)
