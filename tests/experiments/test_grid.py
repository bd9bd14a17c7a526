from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nunn.errors import NunnError
from nunn.experiments.config import OPTION_NAMES
from nunn.experiments.grid import read_grid
from nunn.experiments.trials import create_runs
from tests.commands import (
    data_directory,  # noqa: F401
    get_error_line,
    run_sweep,
)

EXAMPLES = Path(__file__).parents[2] / "examples"
GRID = """
[base]
Epoch-Num = 3  # é
[grid]
learningRate = [0.1, "0.2"]
hidden_layer = [8, [8, "4"]]
activation = "tanh"
[[run]]
mlp = true
"""


def write_grid(data, name="grid.toml"):
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return read_grid(Path(name))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_grid_is_every_combination_and_then_the_single_runs(encoding, newline):
    runs = create_runs(write_grid(GRID.replace("\n", newline).encode(encoding)))
    found = [(s.learning_rate, s.hidden_layers, s.online) for s in (p.settings for p in runs)]
    assert found == [
        (0.1, (8,), False),
        (0.1, (8, 4), False),
        (0.2, (8,), False),
        (0.2, (8, 4), False),
        (0.025, (300,), True),
    ]
    assert {(run.settings.epochs, run.settings.seed) for run in runs} == {(3, 1)}


def test_false_turns_off_what_a_preset_turns_on():
    runs = create_runs(write_grid('base.preset = "fast"\ngrid.use_cross_entropy = [true, false]'))
    assert [run.settings.cost for run in runs] == ["cross_entropy", "mse"]


def test_a_path_is_relative_to_the_grid_file_or_the_working_directory():
    Path("grids/beside").mkdir(parents=True)
    grid = write_grid('grid.training_files_path = ["data", "beside"]', "grids/grid.toml")
    directories = [Path(run.source.path) for run in create_runs(grid)]
    assert directories == [Path("data"), Path("grids/beside")]
    Path("beside").mkdir()
    with pytest.raises(NunnError, match="working directory and beside"):
        create_runs(grid)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no runs"),
        ("[grid]\nactivation = [tanh]", "line 2"),
        ("[base]\nload = 'é'".encode("latin-1"), "UTF-8"),
        ("epoch_cnt = 3", "under [base]"),
        ("[grid]\nmomentun = [0.5]", "did you mean momentum?"),
        ("[grid]\nseed = []", "no values for seed"),
        ("[base]\nsave = 'm.json'", "--out"),
        ("[base]\nepoch_cnt = 1\nepoch_num = 2", "twice"),
        ("[base]\nmlp = 'no'", "true or false"),
        ("[base]\nmomentum = [0.5, 0.9]", "momentum must be a number"),
        ("[grid]\nmomentum = [0.5, 1.5]", "the run with momentum 1.5"),
        ("[grid]\ntraining_files_path = ['data', 'nowhere']", "nowhere"),
        ("base.training_files_path = 'data'\ngrid.validation = [20, 500]", "validation 500"),
        (
            "base.training_files_path = 'data'\ngrid.hidden_layer = [[20000, 20000], 5]",
            "weights exceed",
        ),
        ("grid.output_activation = ['tanh', 'sigmoid']\nbase.cost = 'cross_entropy'", "tanh"),
        (f"[grid]\nseed = {list(range(999))}\nbatch = {list(range(999))}", "exceed the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_error_anywhere_in_the_grid_stops_it_before_any_run(text, cause):
    error = get_error_line(run_sweep(text, exit_code=1))
    assert "grid.toml" in error
    assert cause in error
    assert not Path("out").exists()


VALUES = ["1", "-1", "nan", "true", "''", "'relu'", "[]", "[[2], 'a']", "{a = 1}", "2020-01-01"]


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["[base]", "[grid]", "[[run]]", "[run]", "[[grid]]"]),
    st.dictionaries(st.sampled_from(OPTION_NAMES), st.sampled_from(VALUES), min_size=1, max_size=2),
)
def test_any_value_gives_runs_or_a_nunn_error(table, options):
    text = "\n".join([table, *(f"{name} = {value}" for name, value in options.items())])
    try:
        assert create_runs(write_grid(text))
    except NunnError as error:
        assert "grid.toml" in str(error)


def test_the_example_has_nunns_seven_settings():
    runs = create_runs(read_grid(EXAMPLES / "seven_settings.toml"))
    assert {(run.settings.momentum, run.settings.batch) for run in runs} == {(0.9, 32)}
    assert sorted(run.settings.epochs for run in runs) == [30] * 5 + [50] * 2
