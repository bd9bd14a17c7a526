"""Measure the fraction of a run, from loading its data to its final save, spent on checkpoints."""

import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.common import create_parser, print_environment, print_header, print_row
from nunn.experiments.config import parse_options
from nunn.experiments.run import Run
from nunn.training.checkpoints import CheckpointWriter

CASES = {"--preset fast": {"preset": "fast"}, "the default job, 30 epochs": {"epoch_cnt": 30}}


def measure_checkpoint_fraction(options: dict[str, Any]) -> float:
    on_epoch_end, durations = CheckpointWriter.on_epoch_end, []

    def time_epoch_end(*arguments: Any) -> None:
        start_time = time.perf_counter()
        on_epoch_end(*arguments)
        durations.append(time.perf_counter() - start_time)

    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(CheckpointWriter, "on_epoch_end", time_epoch_end),
    ):
        start_time = time.perf_counter()
        run = Run(parse_options(options | {"save": Path(directory, "model.json")}))
        run.prepare(run.load_dataset())
        run.execute()
        return sum(durations) / (time.perf_counter() - start_time)


def main() -> None:
    mnist = create_parser(__doc__).parse_args().mnist
    print_environment()
    print_header("Run", "Time in checkpoints")
    for name, options in CASES.items():
        fraction = measure_checkpoint_fraction(options | {"training_files_path": mnist})
        print_row(name, f"{fraction:.2%}")


if __name__ == "__main__":
    main()
