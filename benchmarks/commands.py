"""Running the installed commands as a user does, and measuring them from outside."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import NamedTuple


class CommandResult(NamedTuple):
    seconds: float
    megabytes: float  # Peak resident memory. NaN on Windows.
    lines: list[tuple[float, str]]  # Each line of stdout, with its time.


def run_command(program: str, *arguments: object, cache: Path | None = None) -> CommandResult:
    """A child's peak memory starts at its parent's, so call this from a small process."""
    path = shutil.which(program, path=sysconfig.get_path("scripts")) or program
    environment = os.environ | ({"NUNN_CACHE_DIR": str(cache)} if cache else {})
    # An empty directory, so that a bare nunn-mnist discovers no data.
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        with subprocess.Popen(
            [path, *map(str, arguments)],
            cwd=directory,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        ) as process:
            lines = [(time.perf_counter() - start_time, line) for line in process.stdout]
            megabytes = _wait_for_exit(process)
        seconds = time.perf_counter() - start_time
        if process.returncode:
            stderr.seek(0)
            sys.exit(f"{program} failed: {stderr.read()}")
    return CommandResult(seconds, megabytes, lines)


def run_training(mnist: Path, *arguments: object) -> tuple[CommandResult, float]:
    """Run nunn-mnist with `--save`; also return the last epoch's test error."""
    with tempfile.TemporaryDirectory() as directory:
        log, model = Path(directory, "log.jsonl"), Path(directory, "model.json")
        result = run_command(
            "nunn-mnist", "-p", mnist.resolve(), "--log", log, "--save", model, *arguments
        )
        records = [json.loads(line) for line in log.read_text().splitlines()]
    return result, [record["error_rate"] for record in records if "error_rate" in record][-1]


def _wait_for_exit(process: subprocess.Popen[str]) -> float:
    if not hasattr(os, "wait4"):
        return float("nan")
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
