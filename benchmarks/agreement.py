"""Checks that the peers do the same job as nunn: the weights must change identically."""

import sys
from dataclasses import replace

import numpy as np

from benchmarks.common import create_parser, print_header, print_row
from benchmarks.peers import PEERS, import_peer
from benchmarks.workers import run_in_worker
from benchmarks.workloads import Workload
from nunn.core.arrays import Array
from nunn.core.settings import FULL_BATCH

TOLERANCE = 0.02  # Adam magnifies rounding where a gradient is almost 0.
SOFTMAX = {"output_activation": "softmax", "cost": "cross_entropy"}
JOBS = {
    "sigmoid, MSE": {},
    "tanh, cross-entropy": {"activation": "tanh", "cost": "cross_entropy"},
    "ReLU, softmax, Adam": {"activation": "relu", "optimizer": "adam", **SOFTMAX},
    "leaky ReLU, online": {"activation": "leaky_relu", "batch": 1, "learning_rate": 0.001},
    "linear, softmax": {"activation": "linear", **SOFTMAX},
}
PYTORCH_JOBS = {
    "preset fast, undistorted": {"preset": "fast", "augment": 0},
    "distortion": {"augment": 1},  # nunn rounds the distorted pixels to bytes.
}


def compute_weight_change(toolkit: str, workload: Workload) -> Array:
    if toolkit == "PyTorch":
        import_peer(toolkit).shares_elastic_fields = True
    trainer = workload.create_trainer(toolkit, epoch_count=3)
    pairs = zip(trainer.run().network.layers, trainer.initial_model.network.layers, strict=True)
    return np.concatenate([(after.weights - before.weights).ravel() for after, before in pairs])


def compute_difference(peer: str, workload: Workload) -> float | None:
    if peer == "scikit-learn":
        if "cost" not in workload.options:
            return None
        # Its shuffle is its own, and so is the position of Adam's epsilon.
        workload = replace(workload, options=workload.options | {"batch": FULL_BATCH})
    actual, expected = (
        run_in_worker(name, compute_weight_change, name, workload) for name in (peer, "nunn")
    )
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def main() -> None:
    directory = create_parser(__doc__).parse_args().mnist
    print_header("Relative difference from nunn", *PEERS)
    is_agreed = True
    for name, options in (JOBS | PYTORCH_JOBS).items():
        options = {"hidden_layers": (48, 20), "batch": 32} | options
        workload = Workload("mnist", directory, 200, options)
        supported_peers = PEERS if name in JOBS else ["PyTorch"]
        differences = [
            compute_difference(peer, workload) if peer in supported_peers else None
            for peer in PEERS
        ]
        print_row(name, *("-" if value is None else f"{value:.0e}" for value in differences))
        is_agreed &= all(value < TOLERANCE for value in differences if value is not None)
    sys.exit(0 if is_agreed else f"a peer differs from nunn by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
