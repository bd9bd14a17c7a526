import re
from pathlib import Path

from nunn.experiments.grid import read_grid
from nunn.experiments.summary import SweepSummary, TrialResult
from nunn.experiments.summary_text import format_table
from nunn.experiments.sweep_report import render_sweep_report
from nunn.experiments.trials import create_trials
from tests.commands import data_directory  # noqa: F401
from tests.report.pages import MARKUP, check_in_browser, check_markup_is_escaped, extract_text


def summarize(grid_text, outcomes):
    """`outcomes` has a validation error or a status for each run. The test error is 1 less that."""
    Path("grid.toml").write_text(f"base.training_files_path = 'data'\n{grid_text}")
    grid, results = read_grid(Path("grid.toml")), []
    for trial, outcome in zip(create_trials(grid, Path("runs")), outcomes, strict=True):
        if isinstance(outcome, str):
            results.append(TrialResult(trial, outcome, [], {}))
            continue
        metrics = {"seconds": 4, "error_rate": 1 - outcome, "saved_error_rate": 1 - outcome}
        metrics |= {"validation_error_rate": outcome} if trial.settings.validation else {}
        results.append(TrialResult(trial, "ok", [{"epoch": 1, **metrics}], metrics))
    return SweepSummary(results), grid


def test_the_ranking_has_the_mean_and_deviation_of_the_finished_runs():
    grid = "grid.hidden_layer = [[2], [64, 32]]\ngrid.seed = [1, 2]"
    page = render_sweep_report(*summarize(grid, [0.25, "diverged", 0.02, 0.04]))
    text = extract_text(page)
    assert "Lowest validation error 3.00%" in text
    assert "1 64-32 3.00% ± 1.41 97.00% ± 1.41 4 s 2 2 2 25.00% 75.00% 4 s 1 of 2" in text
    assert "hidden_layer [2], seed 2: diverged" in text
    assert page.count('class="marker"') == 3


def test_the_test_set_never_ranks():
    summary, _ = summarize("base.validation = 0\ngrid.batch = [5, 6]", [0.1, 0.9])
    assert [result.trial.settings.batch for result in summary.results] == [5, 6]
    assert format_table(summary).startswith("Not ranked")
    summary, _ = summarize("grid.validation = [0, 20]", [0.9, 0.1])
    assert [line.split()[:2] for line in format_table(summary).splitlines()[3:]] == [
        ["1", "20"],
        ["-", "0"],
    ]


def test_each_varied_option_has_a_plot_with_the_mean_for_each_value():
    grid = "grid.learning_rate = [0.5, 0.01]\ngrid.activation = ['relu', 'tanh']\ngrid.seed = 1"
    page = render_sweep_report(*summarize(f"{grid}\n[[run]]\nbatch = 7", [0.1, 0.3, 0.3, 0.5, 0.4]))
    names = re.findall("<h2>Error against (.*)<", page)
    assert names == ["time", "learning_rate", "activation", "batch"]
    figure = page.split("Error against learning_rate")[1].split("</svg>")[0]
    ticks = {text: y for y, text in re.findall(r"M\d+,([\d.]+)H.*\n.*>(.*)</text>", figure)}
    means = re.findall(r",([\d.]+) ", re.findall('<polyline points="(.*?)"', figure)[-1])
    assert means == [ticks["40%"], ticks["20%"]]


def test_a_sweep_without_finished_runs_has_a_report():
    assert "1 did not finish" in render_sweep_report(*summarize("", ["diverged"]))


def test_user_text_is_escaped():
    grid = f"grid.device = ['{MARKUP}', '1', '2']\nbase.backend = 'cpu'"
    page = render_sweep_report(*summarize(grid, [0.2, 0.3, MARKUP]))
    check_markup_is_escaped(page)
    check_in_browser(page)
