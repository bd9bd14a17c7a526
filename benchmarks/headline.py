"""Epochs of the default job, 784-300-10 on MNIST, at three batch sizes, beside the peers'."""

from benchmarks.common import (
    create_parser,
    format_duration,
    format_ratio,
    print_environment,
    print_header,
    print_row,
)
from benchmarks.peers import PEERS
from benchmarks.workloads import IMAGE_COUNT, Workload, get_fastest_time, time_in_rounds

ONLINE_SAMPLE_COUNT = 3_000  # The slowest peer needs a minute for all 60,000.


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--batches", nargs="+", type=int, default=[100, 32, 1])
    parser.add_argument("--rounds", type=int, default=5, help="each in new processes")
    options = parser.parse_args()
    print_environment()
    print_header("Batch", "Samples", *PEERS, "nunn", "Ratio")
    for batch in options.batches:
        sample_count = ONLINE_SAMPLE_COUNT if batch == 1 else IMAGE_COUNT
        workload = Workload("mnist", options.mnist, sample_count, {"batch": batch})
        peer_times, (own_time,) = time_in_rounds([workload], options.rounds, restarts_workers=True)
        ratio = format_ratio(get_fastest_time(peer_times) / own_time)
        print_row(
            batch, sample_count, *map(format_duration, [*peer_times.values(), own_time]), ratio
        )


if __name__ == "__main__":
    main()
