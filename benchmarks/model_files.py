"""Time saving and loading models. Run: python -m benchmarks.model_files"""

import statistics
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import format_duration, print_header, print_row
from nunn.core.initializers import initialize_network
from nunn.core.model import Model
from nunn.core.network import OptimizerState
from nunn.core.preprocessing import Preprocessor
from nunn.core.settings import resolve_settings
from nunn.core.tasks import create_default_task
from nunn.formats.model_file import load_model, save_model

# A name, the hidden layers, whether the model is the online one, and the repeat count.
CASES = [
    ("784-4-10, matrix", (4,), False, 15),
    ("784-300-10, matrix", (300,), False, 15),
    ("784-300-10, online", (300,), True, 15),
    ("784-3000-10, matrix", (3000,), False, 3),
]


def create_random_model(hidden_layers: tuple[int, ...], online: bool) -> Model:
    settings = resolve_settings({"hidden_layers": hidden_layers, "online": online})
    rng = np.random.default_rng(0)
    network, velocity = (
        initialize_network((784, *hidden_layers, 10), settings.activations, "auto", rng, True)
        for _ in range(2)
    )
    preprocessor, task = Preprocessor((28, 28)), create_default_task(10)
    return Model(network, settings, preprocessor, task, OptimizerState((velocity,)))


def measure_duration(function: Callable[[], object], repeat_count: int) -> str:
    times = timeit.repeat(function, "gc.enable()", number=1, repeat=repeat_count)
    return format_duration(statistics.median(times))


def main() -> None:
    print_header("Model", "File", "Save", "Load")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model.json"
        for name, hidden_layers, online, repeat_count in CASES:
            model = create_random_model(hidden_layers, online)
            functions = partial(save_model, model, path), partial(load_model, path)
            durations = [measure_duration(function, repeat_count) for function in functions]
            print_row(name, f"{path.stat().st_size / 1e6:.1f} MB", *durations)


if __name__ == "__main__":
    main()
