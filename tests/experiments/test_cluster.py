"""A real scheduler and real workers on loopback, each in a directory without the data."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from nunn.experiments.worker import create_worker_config, execute_trial
from nunn.formats.model_file import load_model
from tests.commands import (
    data_directory,  # noqa: F401
    load_weights,
    run_command,
    run_sweep,
    start_command,
    wait_until,
)
from tests.experiments.test_sweep import BASE, GRID, INFINITE_RUN, find_pending, read_results

distributed = pytest.importorskip("distributed", reason="needs the cluster extra")

EXIT_ON_SEED_13 = """
import os
from nunn.training.trainer import Trainer
run = Trainer.run
Trainer.run = lambda self, *a: os._exit(1) if self.settings.seed == 13 else run(self, *a)
"""


class Cluster:
    def __init__(self, directory):
        self.directory, self.processes = directory, []

    def start_scheduler(self):
        path = self.directory / "scheduler.json"
        self.scheduler = self.start_dask("", "scheduler", "--port", "0", "--scheduler-file", path)
        wait_until(lambda: path.exists() and path.read_text().rstrip().endswith("}"))
        self.address = json.loads(path.read_text())["address"]
        self.option = f"--scheduler {self.address}"

    def start_workers(self, *preludes):
        """Start a worker for each prelude, which is Python code that runs in it first."""
        with distributed.Client(self.address) as client:
            count = len(client.nthreads()) + len(preludes)
            words = "worker", self.address, "--nthreads", "1", "--no-nanny"
            workers = [self.start_dask(prelude, *words) for prelude in preludes]
            client.wait_for_workers(count)
        return workers

    def start_dask(self, prelude, *words):
        code = f"{prelude}\nfrom dask.__main__ import main; main()"
        options = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
        command = [sys.executable, "-c", code, *words, *options.split()]
        self.processes.append(
            subprocess.Popen(command, cwd=self.directory, stderr=subprocess.DEVNULL)
        )
        return self.processes[-1]


@pytest.fixture
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster") / "a" / "b")
    cluster.directory.mkdir(parents=True)
    try:
        cluster.start_scheduler()
        yield cluster
    finally:
        for process in cluster.processes:
            process.kill()
            process.wait()


def test_a_run_that_kills_its_workers_affects_no_other_run(cluster, monkeypatch):
    cluster.start_workers(EXIT_ON_SEED_13, EXIT_ON_SEED_13)
    monkeypatch.setattr("nunn.experiments.cluster.REJOIN_TIMEOUT_SECONDS", 0)
    run_sweep(BASE + "[grid]\nseed = [13, 1, 2, 3]", cluster.option, exit_code=1)
    statuses = {row["seed"]: row["status"] for row in read_results()}
    assert statuses == {"1": "ok", "2": "ok", "3": "ok", "13": "worker died"}


def test_workers_with_another_version_are_not_used_and_runs_resume(cluster, monkeypatch):
    cluster.start_workers("import nunn, os; nunn.__version__ = '0.0.1'; nunn.__path__ = []")
    error = run_sweep(BASE, cluster.option, exit_code=1).stderr
    assert "it has nunn 0.0.1" in error
    assert "no worker at" in error

    cluster.start_workers("")
    monkeypatch.setattr("nunn.experiments.cluster.TIME_SLICE_SECONDS", 0)  # One epoch at a time.
    (trial,) = find_pending(BASE)
    run_sweep(BASE, cluster.option)
    execute_trial(create_worker_config(trial, 1), None, trial.dataset, Path("local"))
    assert load_weights(trial.directory / "model.json") == load_weights("local/model.json")
    assert Path(load_model(trial.directory / "model.json").data.source.path).samefile("data")


@pytest.mark.parametrize(
    ("killed_role", "messages"),
    [
        ("worker", ["The last worker has disconnected", "has no workers"]),
        ("scheduler", ["is unreachable; start it"]),
    ],
)
def test_the_loss_of_the_cluster_ends_the_sweep_with_a_message(killed_role, messages, cluster):
    (worker,) = cluster.start_workers("")
    Path("grid.toml").write_text(GRID + INFINITE_RUN)
    prelude = "import nunn.experiments.cluster as c; c.REJOIN_TIMEOUT_SECONDS = 1"
    process = start_command("sweep", f"grid.toml --out out {cluster.option}", prelude)
    with distributed.Client(cluster.address) as client:
        wait_until(lambda: "execute" in str(client.processing()))
    (worker if killed_role == "worker" else cluster.scheduler).kill()
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert all(message in errors for message in messages)
    assert "Traceback" not in errors
    assert {row["status"] for row in read_results()} == {"not run"}


def test_the_manuals_commands_run_a_sweep_on_a_cluster(cluster):
    manual = (Path(__file__).parents[2] / "docs/sweep.md").read_text("utf-8")
    scheduler, worker, sweep = (
        shlex.split(line.replace("tcp://HOST:8786", cluster.address), comments=True)
        for line in re.findall(r".*HOST.*", manual)
    )
    assert scheduler == ["dask", "scheduler", "--host", "HOST"]  # As the fixture starts it.
    cluster.start_dask("", *worker[1:])
    Path("grid.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.S)[1])
    assert "Ranked by" in run_command("sweep", "", *sweep[1:]).stdout
    assert [path.read_text() for path in Path("results").rglob("status.txt")] == ["ok\n"] * 9


def test_a_malformed_address_is_named():
    assert "nonsense://" in run_sweep(GRID, "--scheduler nonsense://", exit_code=1).stderr
