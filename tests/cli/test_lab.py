import json
import signal
import socket
import sys
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest
from click.testing import CliRunner

from nunn.cli.lab import main
from nunn.formats.model_file import save_model
from nunn.lab.server import Server
from tests.lab.support import ENDLESS_OPTIONS, LabClient, create_model, launch_lab, wait_until

fetch = build_opener(ProxyHandler({})).open


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("NUNN_LAB_HOME", str(tmp_path))
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Or the command sets it for all later tests.


def test_each_launch_is_on_loopback_with_its_own_token(monkeypatch):
    hosts = []

    def serve(server):
        hosts.append(server._waitress.socket.getsockname()[0])
        server._waitress.close()

    monkeypatch.setattr(Server, "serve", serve)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    outputs = [CliRunner().invoke(main, ["--no-browser"]).output for _ in range(2)]
    first, second = (output.splitlines()[0].split("/")[3] for output in outputs)
    assert hosts == ["127.0.0.1"] * 2
    assert first != second and len(first) >= 32


def test_a_bad_model_or_a_busy_port_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        for options, cause in [
            (["-l", str(tmp_path / "gone.json")], "gone.json"),
            (["--port", str(busy.getsockname()[1])], "choose another --port"),
        ]:
            result = CliRunner().invoke(main, options)
            assert (result.exit_code, result.output.count("\n")) == (1, 1)
            assert cause in result.output


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and a shell script")
def test_from_opening_the_browser_to_a_clean_end(tmp_path):
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{opened}.part" && mv "{opened}.part" "{opened}"')
    browser.chmod(0o700)
    save_model(create_model(), tmp_path / "mine.json")
    with launch_lab(tmp_path, "-l", tmp_path / "mine.json", BROWSER=str(browser)) as lab:
        wait_until(opened.exists)
        assert lab.url not in opened.read_text()
        assert fetch(opened.read_text().strip()).url == lab.url
        with pytest.raises(HTTPError, match="403"):
            fetch(opened.read_text().strip())
        assert json.load(fetch(f"{lab.url}api/model"))["name"] == "mine.json"

        start_endless_run(lab)
        lab.terminate()
        errors = lab.communicate()[1]
    [run] = LabClient().get("runs")
    assert lab.returncode == 0 and "Saving Run 1" in errors and "Traceback" not in errors
    assert (run["state"], run["is_resumable"]) == ("stopped", True)
    assert LabClient().save_model(run).epochs_trained == run["kept"]["epoch"] >= 1


def test_a_run_survives_a_killed_process(tmp_path):
    with launch_lab(tmp_path, "--no_browser") as lab:
        start_endless_run(lab)
        wait_until(lambda: list(tmp_path.glob("runs/*/run.json")))
    [run] = LabClient().get("runs")
    assert (run["state"], run["is_resumable"]) == ("interrupted", True)
    assert LabClient().save_model(run).epochs_trained >= run["kept"]["epoch"] >= 1


def start_endless_run(lab):
    fetch(Request(f"{lab.url}api/runs", json.dumps({"overrides": ENDLESS_OPTIONS}).encode()))
    wait_until(lambda: json.load(fetch(f"{lab.url}api/runs"))[0]["state"] == "training")
