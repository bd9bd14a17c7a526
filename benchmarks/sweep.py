"""nunn-sweep on twelve short MNIST runs, against a shell loop over nunn-mnist."""

import argparse
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import common
from benchmarks.commands import run_command, run_training

ACTIVATIONS, LAYER_SIZES, SEEDS = ["tanh", "relu"], [100, 300], [1, 2, 3]


def time_shell_loop(options: argparse.Namespace) -> float:
    shared = ["--backend", options.backend, "--validation", 0.1, "-e", options.epochs]
    results = [
        run_training(options.mnist, *shared, "-a", activation, "-hl", size, "--seed", seed)[0]
        for activation, size, seed in product(ACTIVATIONS, LAYER_SIZES, SEEDS)
    ]
    return sum(result.seconds for result in results)


def print_time(name: str, seconds: float) -> None:
    common.print_row(name, common.format_duration(seconds))


def main() -> None:
    parser = common.create_parser(__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--jobs", type=int, nargs="+", default=[0], help="0 is the default count")
    parser.add_argument("--loop", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    common.print_environment()
    run_command("nunn-mnist", "--backend", options.backend, "-e", 1)  # Compiles the kernels.
    common.print_header("Method", "Time")
    if options.loop:
        print_time("A shell loop", time_shell_loop(options))
    with TemporaryDirectory() as directory:
        grid = Path(directory, "grid.toml")
        grid.write_text(
            f"[base]\ntraining_files_path = '{options.mnist.resolve()}'\n"
            f"epoch_cnt = {options.epochs}\nbackend = '{options.backend}'\n"
            f"[grid]\nactivation = {ACTIVATIONS}\nhidden_layer = {LAYER_SIZES}\nseed = {SEEDS}\n",
            encoding="utf-8",
        )
        for job_count in options.jobs:
            command = ["nunn-sweep", grid, "--out", Path(directory, f"out{job_count}")]
            result = run_command(*command, *["--jobs", job_count] * bool(job_count))
            print_time(f"`nunn-sweep`, {job_count or 'default'} jobs", result.seconds)
        print_time("The same sweep, already complete", run_command(*command).seconds)


if __name__ == "__main__":
    main()
