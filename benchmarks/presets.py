"""Each preset's whole command and last-epoch test error, beside PyTorch's bare training time."""

import statistics
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks import common
from benchmarks.commands import run_training
from benchmarks.common import format_duration, format_ratio, print_header, print_row
from benchmarks.workers import run_in_worker
from benchmarks.workloads import IMAGE_COUNT, Workload, load_images, time_epoch
from nunn.core.presets import PRESETS
from nunn.core.settings import resolve_settings
from nunn.training.evaluation import evaluate_model

MAX_UNSCALED_SECONDS = 20  # PyTorch's longer runs are scaled up from their first epochs.

# Usual PyTorch recipes for about 1.0% and 0.6% error. They stay fixed as the presets improve.
_BASELINE = {
    "activation": "relu",
    "output_activation": "softmax",
    "cost": "cross_entropy",
    "optimizer": "adam",
    "weight_decay": 0.02,
    "schedule": "one_cycle",
    "batch": 128,
    "label_smoothing": 0.05,
}
BASELINES = {
    "fast": _BASELINE
    | {"hidden_layers": (300,), "epochs": 10, "learning_rate": 0.006, "augment": 0.6},
    "accurate": _BASELINE
    | {"hidden_layers": (800, 400), "epochs": 40, "learning_rate": 0.002, "augment": 1.0},
}


def train_with_pytorch(workload: Workload) -> tuple[float, float]:
    trainer = workload.create_trainer("PyTorch", resolve_settings(workload.options).epochs)
    scores = evaluate_model(trainer.run(), load_images(workload.directory).test)
    return sum(result.seconds for result in trainer.results), scores.error_rate


def time_pytorch(mnist: Path, recipe: dict[str, Any], whole: bool) -> tuple[float, str]:
    """Return the recipe's training time, and a table cell that says how it was obtained."""
    workload = Workload("mnist", mnist, IMAGE_COUNT, recipe)
    epochs = resolve_settings(recipe).epochs
    estimate = time_epoch("PyTorch", replace(workload, sample_count=IMAGE_COUNT // 20), 1)
    if whole or 20 * estimate * epochs < MAX_UNSCALED_SECONDS:
        seconds, error = run_in_worker("PyTorch", train_with_pytorch, workload)
        return seconds, f"{format_duration(seconds)}, {error:.2%} error"
    seconds = epochs * time_epoch("PyTorch", workload)
    return seconds, f"{format_duration(seconds)} (scaled from one epoch to {epochs})"


def main() -> None:
    parser = common.create_parser(__doc__)
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=["fast", "accurate"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3], help="record: the first")
    parser.add_argument("--whole", action="store_true", help="never scale PyTorch's time")
    options = parser.parse_args()
    common.print_environment()
    for preset in options.presets:
        seeds = options.seeds[:1] if preset == "record" else options.seeds
        # Compiles the kernels, if they are not cached yet.
        run_training(options.mnist, "--preset", preset, "-e", 1)
        runs = [run_training(options.mnist, "--preset", preset, "--seed", seed) for seed in seeds]
        seconds = statistics.mean(result.seconds for result, _ in runs)
        error = statistics.mean(error for _, error in runs)

        print_header(f"`--preset {preset}`", "Measured", "Ratio")
        errors = ", ".join(f"{error:.2%}" for _, error in runs)
        name = f"Test error, mean of seeds {', '.join(map(str, seeds))}"
        print_row(name, f"{error:.3%} ({errors})", "")
        print_row("The whole command", format_duration(seconds), "")
        if baseline := BASELINES.get(preset):
            peer_time, text = time_pytorch(options.mnist, baseline, options.whole)
            name = f"PyTorch, its {baseline['epochs']}-epoch recipe"
            print_row(name, text, format_ratio(peer_time / seconds))
        peer_time, text = time_pytorch(options.mnist, {"preset": preset}, options.whole)
        print_row("PyTorch, the same recipe", text, format_ratio(peer_time / seconds))


if __name__ == "__main__":
    main()
