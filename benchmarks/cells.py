"""The grid's cells: fixed ones, and ones drawn at random from a seed."""

import random
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import format_topology
from benchmarks.workloads import IMAGE_COUNT, TABLE_CLASSES, TABLE_COLUMNS, TABLE_ROWS, Workload
from nunn.core.network import count_weights
from nunn.core.settings import FULL_BATCH

EPOCH_SECONDS = 0.1  # What a cell's epoch should take a good peer.
ACTIVATIONS = ("sigmoid", "tanh", "relu", "leaky_relu", "linear")  # Those of the peers.
OUTPUTS = {  # The output activation and the cost.
    "mse": ("sigmoid", "mse"),
    "ce": ("sigmoid", "cross_entropy"),
    "softmax": ("softmax", "cross_entropy"),
}


@dataclass(frozen=True)
class Cell:
    data: str
    hidden: tuple[int, ...]
    batch: int
    activation: str = "sigmoid"
    output: str = "mse"
    optimizer: str = "sgd"
    momentum: float = 0.9

    def __str__(self) -> str:
        rule = "adam" if self.optimizer == "adam" else f"sgd {self.momentum}"
        kind = f"{self.activation} {self.output} {rule}"
        return f"{self.data} {format_topology(self.hidden)} b{self.batch or 'full'} {kind}"

    @property
    def topology(self) -> tuple[int, ...]:
        if self.data == "table":
            return (TABLE_COLUMNS, *self.hidden, TABLE_CLASSES)
        return (784, *self.hidden, 10)

    @property
    def weight_count(self) -> int:
        return count_weights(self.topology)

    @property
    def first_layer_fraction(self) -> float:
        return count_weights(self.topology[:2]) / self.weight_count

    @property
    def sample_count(self) -> int:
        """Slow cells take fewer samples. The estimate is fixed, so saved times stay comparable."""
        if self.data == "table":
            return TABLE_ROWS
        batch = self.batch or IMAGE_COUNT
        update = self.weight_count * (8e-10 if self.optimizer == "adam" else 4e-10)
        per_sample = self.weight_count * 2e-11 + 5e-7 + (update + 1e-5 * len(self.hidden)) / batch
        count = min(IMAGE_COUNT, max(int(EPOCH_SECONDS / per_sample), 1000 * (not self.batch)))
        return max(3, count // self.batch) * self.batch if self.batch else count

    @property
    def is_compute_bound(self) -> bool:
        """Large batches through large layers, with most of the work not on blank pixels."""
        dense = self.data == "dense" or self.first_layer_fraction < 0.5
        return dense and (self.batch or self.sample_count) >= 128 and self.weight_count >= 200_000

    def create_workload(self, directory: Path, threads: int = 0) -> Workload:
        output_activation, cost = OUTPUTS[self.output]
        # Low enough for no cell to diverge.
        rate = min(1, (self.batch or 32) / 32) * (0.0003 if self.optimizer == "adam" else 0.003)
        options = {
            "hidden_layers": self.hidden,
            "activation": self.activation,
            "output_activation": output_activation,
            "cost": cost,
            "optimizer": self.optimizer,
            "learning_rate": rate,
            "momentum": self.momentum,
            "batch": self.batch,
        }
        return Workload(self.data, directory, self.sample_count, options | {"threads": threads})


FIXED_CELLS = (
    Cell("mnist", (300,), 100, momentum=0.5),
    Cell("mnist", (300,), 32),
    Cell("mnist", (512,), 32, "tanh", "ce"),
    Cell("mnist", (512,), 32, "leaky_relu", "ce"),
    Cell("mnist", (512, 256, 128), 32, "relu", "ce"),
    Cell("mnist", (16,), 32),
    Cell("mnist", (300,), 1, momentum=0.5),
    Cell("mnist", (128,), 1, "relu", "softmax", "adam"),
    Cell("mnist", (100,), 8, "linear", "ce"),
    Cell("mnist", (300,), 256, "relu", "softmax", "adam"),
    Cell("mnist", (2500,), 128, "relu", "softmax"),
    Cell("mnist", (800, 400), 128, "relu", "softmax", "adam"),
    Cell("mnist", (2500, 2000, 1500, 1000, 500), 256, "tanh", "softmax"),
    Cell("mnist", (128, 64), FULL_BATCH, "relu", "softmax"),
    Cell("fashion", (300,), 100, momentum=0.5),
    Cell("fashion", (512,), 32, "relu", "softmax", "adam"),
    Cell("fashion", (128,), 128, "tanh", "ce"),
    Cell("fashion", (512, 256), 128, "relu", "softmax", "adam"),
    Cell("standardised", (300,), 100, momentum=0.5),
    Cell("standardised", (128, 128), 1, "relu", "softmax"),
    Cell("standardised", (1024, 1024), 512, "tanh", "softmax", "adam"),
    Cell("standardised", (512,), FULL_BATCH, "relu", "softmax"),
    Cell("table", (32, 16), FULL_BATCH, "relu", "softmax"),
    Cell("table", (64,), 16, "tanh", "softmax", "adam"),
    Cell("table", (16,), 1),
    Cell("fashion", (640, 320), 500, "relu", "softmax", "adam"),
    Cell("fashion", (200,), 60),
)


def draw_cell(rng: random.Random) -> Cell:
    data = rng.choice(["mnist", "mnist", "fashion", "standardised", "table"])
    max_width = 128 if data == "table" else 2500

    def draw_log_uniform(low: int, high: int) -> int:
        return round(low * (high / low) ** rng.random())

    return Cell(
        data,
        hidden=tuple(
            draw_log_uniform(16, max_width) for _ in range(rng.choice([1, 1, 2, 2, 3, 4, 5]))
        ),
        batch=FULL_BATCH if rng.random() < 0.1 else draw_log_uniform(1, 1000),
        activation=rng.choice(ACTIVATIONS),
        output=rng.choice(list(OUTPUTS)),
        optimizer=rng.choice(["sgd", "adam"]),
    )


def create_grid(seed: int, random_count: int) -> list[Cell]:
    rng = random.Random(seed)
    return [*FIXED_CELLS, *(draw_cell(rng) for _ in range(random_count))]
