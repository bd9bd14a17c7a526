"""Epoch times over many shapes, batches and kinds of data, against the fastest peer in each."""

import argparse
import re
import statistics
import timeit
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common
from benchmarks.cells import Cell, create_grid
from benchmarks.common import format_duration, format_ratio, print_header, print_row
from benchmarks.peers import PEERS
from benchmarks.workers import run_in_worker
from benchmarks.workloads import ROUND_COUNT, Workload, get_fastest_time, time_in_rounds
from nunn.backends.cpu.density import find_background

NOISE_FACTOR = 1.05  # More threads count as slower past this.


def parse_options() -> argparse.Namespace:
    parser = common.create_parser(__doc__)
    add = parser.add_argument
    add("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    add("--seed", type=int, default=1, help="of the random cells")
    add("--random", type=int, default=11, help="how many random cells")
    add("--cells", nargs="+", help="numbers, ranges such as 3-7, or patterns in the cells' names")
    add("--dense", action="store_true", help="add noise to the standardised images")
    add("--list", action="store_true", help="name the cells and time nothing")
    add("--rounds", type=int, default=ROUND_COUNT, help="rounds of nunn and the two fastest peers")
    add("--threads", type=int, nargs="+", default=[0], help="nunn's; the last gives the ratio")
    return parser.parse_args()


def is_selected(number: int, cell: Cell, selector: str) -> bool:
    if span := re.fullmatch(r"(\d+)(?:-(\d+))?", selector):
        return int(span[1]) <= number <= int(span[2] or span[1])
    return bool(re.search(selector, str(cell)))


def measure_peak_flops() -> float:
    """It is measured beside each cell, since a shared machine's speed drifts."""
    return max(run_in_worker(peer, measure_matmul_flops, peer) for peer in ("NumPy", "PyTorch"))


def measure_matmul_flops(toolkit: str) -> float:
    """Operations per second in a large float32 product."""
    size = 2048
    matrices: Any = np.random.default_rng(0).random((3, size, size), np.float32)
    library: Any = np
    if toolkit == "PyTorch":
        import torch

        library, matrices = torch, torch.from_numpy(matrices)
    a, b, out = matrices
    return (
        2 * size**3 / min(timeit.repeat(lambda: library.matmul(a, b, out=out), number=1, repeat=8))
    )


def count_flops(cell: Cell, workload: Workload) -> float:
    """Count three products per layer, but two for the first; blank pixels do not count."""
    first = cell.topology[0] * cell.topology[1]
    inputs = workload.load_samples().inputs
    background = find_background(inputs)
    density = np.mean(inputs != (0 if background is None else background))
    return len(inputs) * (4 * first * density + 6 * (cell.weight_count - first))


def describe_backend(workload: Workload) -> str:
    return workload.create_trainer("nunn", 1).backend.description


def is_slowed_by_threads(workloads: list[Workload], seconds: list[float]) -> bool:
    """Where nunn leaves the extra threads idle, the same code ran twice: any gap is noise."""
    descriptions = [run_in_worker("nunn", describe_backend, workload) for workload in workloads]
    pairs = combinations(zip(descriptions, seconds, strict=True), 2)
    return any(
        fewer != more and after > NOISE_FACTOR * before for (fewer, before), (more, after) in pairs
    )


def main() -> None:
    options = parse_options()
    cells = {
        number: cell
        for number, cell in enumerate(create_grid(options.seed, options.random), 1)
        if not options.cells
        or any(is_selected(number, cell, selector) for selector in options.cells)
    }
    for number, cell in cells.items():
        if options.dense and cell.data == "standardised":
            cells[number] = replace(cell, data="dense")
    if options.list:
        for number, cell in cells.items():
            print(f"{number:2} {cell}, {cell.sample_count} samples")
        return

    common.print_environment()
    own = [f"nunn, {threads} thread(s)" if threads else "nunn" for threads in options.threads]
    print_header("#", "Cell", "Samples", *PEERS, *own, "Ratio", "Fraction of peak")
    ratios, utilizations, peaks, slower = {}, {}, {}, []
    for number, cell in cells.items():
        directory = options.fashion if cell.data == "fashion" else options.mnist
        workloads = [cell.create_workload(directory, threads) for threads in options.threads]
        peer_times, own_times = time_in_rounds(workloads, options.rounds)
        ratios[number] = get_fastest_time(peer_times) / own_times[-1]
        if len(workloads) > 1 and is_slowed_by_threads(workloads, own_times):
            slower.append(number)
        if cell.is_compute_bound:
            work = run_in_worker("nunn", count_flops, cell, workloads[0])
            peaks[number] = measure_peak_flops()
            utilizations[number] = work / own_times[-1] / peaks[number]
        times = map(format_duration, [*peer_times.values(), *own_times])
        utilization = f"{utilizations[number]:.0%}" if number in utilizations else ""
        print_row(
            number, cell, cell.sample_count, *times, format_ratio(ratios[number]), utilization
        )

    print_header("Summary", "Measured")
    mean = statistics.geometric_mean(ratios.values())
    print_row(f"Geometric mean of {len(ratios)} cells", format_ratio(mean))
    for data in dict.fromkeys(cell.data for cell in cells.values()):
        number = min((n for n, cell in cells.items() if cell.data == data), key=ratios.__getitem__)
        print_row(f"Lowest ratio on {data} data (#{number})", format_ratio(ratios[number]))
    if utilizations:
        number = min(utilizations, key=utilizations.__getitem__)
        name = f"Lowest fraction of peak (#{number}, {peaks[number] / 1e9:.0f} GFLOP/s)"
        print_row(name, f"{utilizations[number]:.0%}")
    if len(options.threads) > 1:
        name = f"Cells over {NOISE_FACTOR - 1:.0%} slower with more threads"
        print_row(name, ", ".join(map(str, slower)) or "none")


if __name__ == "__main__":
    main()
