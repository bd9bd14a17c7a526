"""The default job, 784-300-10 on MNIST: the whole command, start-up and scaling."""

import functools
import struct
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import common
from benchmarks.commands import run_command, run_training
from benchmarks.common import format_duration, format_ratio, print_header, print_row
from benchmarks.workers import run_in_worker
from benchmarks.workloads import IMAGE_COUNT, Workload, load_images, time_peers

COMMANDS = ("mnist", "train", "predict", "topo", "ocr", "sweep", "lab")


def measure_command(mnist: Path) -> None:
    job = Workload("mnist", mnist, IMAGE_COUNT, {})
    estimate = time_peers(job)
    peer = min(estimate, key=estimate.get)
    # Both sides run all 100 epochs: a best epoch times 100 would hide the machine's drift.
    peer_time = run_in_worker(peer, time_hundred_epochs, peer, job)
    warm_up(mnist)
    result, error = run_training(mnist, "--seed", 1)
    print_header("The whole default command", "Measured")
    print_row("Time", format_duration(result.seconds))
    name = f"Against 100 bare epochs of {peer} ({format_duration(peer_time)})"
    print_row(name, format_ratio(peer_time / result.seconds))
    print_row("Peak memory", f"{result.megabytes:.0f} MB")
    print_row("Test error at epoch 100", f"{error:.2%}")


def measure_startup(mnist: Path) -> None:
    print_header("Starting", "Measured")
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (run_command("nunn-mnist", cache=Path(cache)).seconds for _ in range(2))
    print_row("The very first bare `nunn-mnist`", format_duration(cold))
    print_row("Compiling: that, less a second run", format_duration(cold - warm))
    warm_up(mnist)
    delay = min(time_until_first_epoch(mnist) for _ in range(3))
    print_row("A warm run's first report, less that epoch's training", format_duration(delay))


def measure_help(mnist: Path) -> None:
    def time_command(*command: str) -> float:
        return min(run_command(*command).seconds for _ in range(5))

    numpy = time_command(sys.executable, "-c", "import numpy")
    print_header(f"Against importing NumPy ({format_duration(numpy)})", "Measured")
    for name in COMMANDS:
        ratio = time_command(f"nunn-{name}", "--help") / numpy
        print_row(f"`nunn-{name} --help`", format_ratio(ratio))


def measure_concurrency(mnist: Path) -> None:
    def time_eight_runs(concurrency: int) -> float:
        start_time = time.perf_counter()
        with ThreadPoolExecutor(concurrency) as pool:
            list(pool.map(lambda seed: run_training(mnist, "-e", 8, "--seed", seed), range(8)))
        return time.perf_counter() - start_time

    warm_up(mnist)
    sequential, concurrent = time_eight_runs(1), time_eight_runs(8)
    print_header("Eight runs of 8 epochs", "Measured")
    name = f"Concurrent against sequential ({format_duration(sequential)})"
    print_row(name, format_ratio(concurrent / sequential))


def measure_scaling(mnist: Path) -> None:
    warm_up(mnist)
    results = []
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as directory:
            run_in_worker("nunn", write_repeated_mnist, mnist, Path(directory), copies)
            results.append(run_training(Path(directory), "-e", 5, "--seed", 1)[0])
    small, large = results
    print_header("600,000 images against 60,000, 5 epochs", "Measured")
    name = f"Time ({format_duration(large.seconds)} against {format_duration(small.seconds)})"
    print_row(name, format_ratio(large.seconds / small.seconds))
    name = f"Peak memory ({large.megabytes:.0f} MB against {small.megabytes:.0f} MB)"
    print_row(name, format_ratio(large.megabytes / small.megabytes))


@functools.cache
def warm_up(mnist: Path) -> None:
    run_training(mnist, "-e", 1)


def time_hundred_epochs(peer: str, job: Workload) -> float:
    trainer = job.create_trainer(peer, 101)
    trainer.run()
    return sum(result.seconds for result in trainer.results[1:])


def time_until_first_epoch(mnist: Path) -> float:
    lines = run_command("nunn-mnist", "-p", mnist.resolve(), "-e", 1).lines
    timestamp, line = next(pair for pair in lines if pair[1].startswith("Epoch time"))
    return timestamp - float(line.split()[-2]) / 1000


def write_repeated_mnist(mnist: Path, directory: Path, copies: int) -> None:
    """MNIST as raw IDX files, with the training set repeated."""
    data = load_images(mnist)
    for name, samples, times in [("train", data.train, copies), ("t10k", data.test, 1)]:
        count = times * len(samples)
        images = struct.pack(">4I", 0x803, count, *samples.shape) + samples.inputs.tobytes() * times
        labels = struct.pack(">2I", 0x801, count) + samples.labels.astype("u1").tobytes() * times
        (directory / f"{name}-images-idx3-ubyte").write_bytes(images)
        (directory / f"{name}-labels-idx1-ubyte").write_bytes(labels)


def main() -> None:
    functions = measure_command, measure_startup, measure_help, measure_concurrency, measure_scaling
    parts = {function.__name__.removeprefix("measure_"): function for function in functions}
    parser = common.create_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    common.print_environment()
    for name in options.only:
        parts[name](options.mnist)


if __name__ == "__main__":
    main()
