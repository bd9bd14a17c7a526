"""`--resume` finishes a run as if it had not been interrupted."""

import shlex
from pathlib import Path

import pytest

from nunn.formats.model_file import load_model
from tests.commands import (
    get_error_line,
    interrupt_after_epoch,
    list_files,
    load_weights,
    read_log,
    run_mnist,
    run_training,
    write_data,
)


def read_metrics(path):
    log = read_log(path)
    header = log.header | {"data": ""}  # A resumed run has the absolute path.
    return header, [record | {"seconds": 0, "samples_per_second": 0} for record in log.epochs]


def run_interrupted(line, epoch=2):
    """Return the arguments of the printed command that resumes the run."""
    with interrupt_after_epoch(epoch):
        error = get_error_line(run_training(line, exit_code=130))
    return shlex.split(error.partition("to finish the run: nunn-mnist")[2])


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--preset fast -r 0.01 --dropout 0.2 --weight_averaging 0.8",
        "--mlp -b 1 --schedule cosine",
        "--validation 20 --patience 3 -e 40 --optimizer adam",
        "-l start.json --keep last",
        "-l start.json -r 50",  # The loaded model remains the best.
    ],
)
def test_the_model_file_and_the_log_equal_the_uninterrupted_runs(options):
    run_training("-e 20 -s start.json")
    run_training(f"-e 6 {options} -s expected.json --log expected.log")
    arguments = run_interrupted(f"-e 6 {options} -s m.json --log m.log")
    with interrupt_after_epoch(3):
        run_mnist("", *arguments, exit_code=130)
    output = run_mnist("", *arguments).stdout
    assert "Learning epoch 4 " in output
    assert "Learning epoch 3 " not in output
    assert load_weights("m.json") == load_weights("expected.json")
    assert load_model("m.json").settings == load_model("expected.json").settings
    assert load_model("m.json").resume_state is None
    assert read_metrics("m.log") == read_metrics("expected.log")


def test_it_replaces_the_previous_file_and_removes_the_checkpoint():
    run_training("-e 1 -s m.json")
    arguments = run_interrupted("--keep last -s m.json --report r.html")
    assert list_files() == ["m.json", "m.partial.json"]
    assert "Saved        : m.json (epoch 3)" in run_mnist("", *arguments).stdout
    assert list_files() == ["m.json", "r.html"]


def test_a_moved_project_resumes_from_another_directory(tmp_path):
    run_training("-s expected.json")
    run_interrupted("-s m.json --log m.log")
    Path("moved").mkdir()
    for name in ("data", "m.json", "m.log"):
        Path(name).rename(f"moved/{name}")
    run_mnist("--resume moved/m.json")
    assert load_weights("moved/m.json") == load_weights("expected.json")
    assert len(read_log("moved/m.log").epochs) == 3


def test_a_log_that_went_past_the_checkpoint_has_no_duplicate_epoch():
    run_interrupted("-e 6 -s m.json --log m.log")
    Path("m.json").rename("copy.json")
    copy = Path("copy.json").read_bytes()
    for _ in range(2):
        run_mnist("--resume copy.json")
        assert [record["epoch"] for record in read_log("m.log").epochs] == [1, 2, 3, 4, 5, 6]
    assert Path("copy.json").read_bytes() == copy


def test_another_runs_log_is_not_overwritten():
    run_interrupted("-s m.json --log m.log")
    run_training("--seed 2 --log m.log")
    assert "--log" in get_error_line(run_mnist("--resume m.json", exit_code=2))
    run_mnist("--resume m.json --log other.log")
    assert (read_log("m.log").header["seed"], len(read_log("other.log").epochs)) == (2, 3)


def test_changed_data_is_refused_and_moved_data_can_be_named():
    run_interrupted("-s m.json")
    Path("data").rename("elsewhere")
    write_data(Path("data"), seed=1)
    assert "changed" in get_error_line(run_mnist("--resume m.json", exit_code=1))
    assert "differs" in get_error_line(run_mnist("--resume m.json -p data", exit_code=1))
    run_mnist("--resume m.json -p elsewhere --threads 1")


@pytest.mark.parametrize("line", ["-e 9", "--preset fast", "-l m.json", "--test_size 0.5", "-c"])
def test_an_option_that_would_change_the_run_is_refused(line):
    run_interrupted("-s m.json")
    assert "omit" in get_error_line(run_mnist(f"--resume m.json {line}", exit_code=2))


def test_a_finished_model_is_not_resumed():
    run_training("-s m.json")
    assert "--load" in get_error_line(run_mnist("--resume m.json", exit_code=2))


def test_loading_a_checkpoint_starts_a_new_run():
    run_interrupted("--keep last -s m.json")
    run_mnist("-l m.json -e 1 --keep last -s new.json")
    assert (load_model("new.json").epochs_trained, load_model("new.json").resume_state) == (3, None)
