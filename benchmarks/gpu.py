"""Epoch times on a GPU, beside JAX and PyTorch on the same card, all in float32."""

from benchmarks import common
from benchmarks.common import format_duration, format_ratio, print_header, print_row
from benchmarks.workers import run_in_worker
from benchmarks.workloads import IMAGE_COUNT, Workload

EPOCH_COUNT = 5
PEERS = {"JAX": "jax_gpu", "PyTorch": "pytorch_gpu"}
LARGE = {
    "hidden_layers": (2500, 2000, 1500, 1000, 500),
    "activation": "tanh",
    "output_activation": "softmax",
    "cost": "cross_entropy",
    "batch": 256,
}
# The options and the samples per epoch.
JOBS = {
    "default": ({}, IMAGE_COUNT),
    "online": ({"batch": 1}, 20_000),
    **{name: ({"preset": name}, IMAGE_COUNT) for name in ("fast", "accurate", "record")},
    "large": (LARGE, IMAGE_COUNT),
}


def time_epochs(toolkit: str, workload: Workload) -> float:
    """Exclude the first epoch, which compiles, and the last, which prepares no next one."""
    trainer = workload.create_trainer(toolkit, EPOCH_COUNT)
    trainer.run()
    return min(result.seconds for result in trainer.results[1:-1])


def main() -> None:
    parser = common.create_parser(__doc__)
    parser.add_argument("--backend", default="opencl", choices=["opencl", "cpu"])
    parser.add_argument("--jobs", nargs="+", default=list(JOBS), choices=JOBS)
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS)
    arguments = parser.parse_args()
    common.print_environment()
    print_header("Job", "nunn", *arguments.peers, "Ratio")
    for name in arguments.jobs:
        options, sample_count = JOBS[name]
        options = options | {"backend": arguments.backend, "weight_averaging": 0}
        workload = Workload("mnist", arguments.mnist, sample_count, options)
        toolkits = ["nunn", *map(PEERS.get, arguments.peers)]
        own, *peers = (run_in_worker(t, time_epochs, t, workload) for t in toolkits)
        ratio = format_ratio(min(peers) / own) if peers else "-"
        print_row(name, *map(format_duration, (own, *peers)), ratio)


if __name__ == "__main__":
    main()
