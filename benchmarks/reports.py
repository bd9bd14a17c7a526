"""Time a run's report and nunn-topo, from a tiny input to ten times the usual one."""

import time

import numpy as np

from benchmarks.commands import run_command
from benchmarks.common import format_duration, print_environment, print_header, print_row
from nunn.core.dataset import Samples
from nunn.core.metrics import Scores
from nunn.core.model import EpochResult
from nunn.report.run import render_run_report
from nunn.training.setup import ModelSpec

# Name, test samples, sample shape, hidden neurons, classes (0 is a regression), epochs.
CASES = [
    ("tiny", 30, (4,), 8, 3, 10),
    ("MNIST's size", 10_000, (28, 28), 300, 10, 100),
    ("ten times MNIST's", 100_000, (28, 28), 300, 10, 1000),
    ("10,000 classes", 20_000, (2,), 32, 10_000, 100),
    ("regression", 20_000, (50,), 128, 0, 100),
    ("ten times that", 200_000, (50,), 128, 0, 1000),
]
DIAGRAMS = ("--load digits --save net.svg", "--topology 784,300,10 --full --save net.svg")


def create_samples(count: int, shape: tuple[int, ...], class_count: int) -> Samples:
    rng, size = np.random.default_rng(0), (count, int(np.prod(shape)))
    if len(shape) > 1:  # A fifth of the pixels have ink, as in MNIST.
        inputs = rng.integers(0, 256, size, np.uint8) * (rng.integers(0, 5, size, np.uint8) == 0)
    else:
        inputs = rng.standard_normal(size, np.float32)
    labels = np.arange(count) % class_count if class_count else rng.normal(size=count)
    return Samples(inputs, labels, shape, task="classification" if class_count else "regression")


def main() -> None:
    print_environment()
    print_header("Report", "Test samples", "Time", "Size")
    for name, count, shape, neuron_count, class_count, epoch_count in CASES:
        samples = create_samples(count, shape, class_count)
        model = ModelSpec({"hidden_layers": neuron_count, "seed": 1}).build_model(samples)
        results = []
        for epoch in range(1, epoch_count + 1):
            scores = Scores(count, count // epoch, *[1 / epoch] * (3 if class_count else 6))
            results.append(EpochResult(epoch, 1, count, 0.1, scores, scores, scores))
        options = {"kept_epoch": epoch_count, "initial_network": model.network}
        durations = []
        for _ in range(2):
            start_time = time.perf_counter()
            page = render_run_report(model, results, samples, **options)
            durations.append(time.perf_counter() - start_time)
        size = f"{len(page) / 1000:.0f} kB"
        print_row(name, f"{count:,}", format_duration(min(durations)), size)
    print_header("nunn-topo", "Time")
    for arguments in DIAGRAMS:
        seconds = min(run_command("nunn-topo", *arguments.split()).seconds for _ in range(2))
        print_row(arguments, format_duration(seconds))


if __name__ == "__main__":
    main()
