"""Time and memory of loading data, each the best of several fresh processes.

The files are in the operating system's cache. Memory is the rise of the process's peak while
loading (Linux and macOS).
"""

import gzip
import json
import resource
import struct
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import create_parser, format_duration, print_header, print_row
from benchmarks.table_commands import write_table
from nunn.data import load_dataset


def load_parts(mnist):
    dataset = load_dataset(mnist)
    return {"train": dataset.train, "t10k": dataset.test}


def write_idx(mnist, directory, copy_count=1, encode=bytes):
    for part, samples in load_parts(mnist).items():
        arrays = {"images": samples.inputs.reshape(-1, 28, 28), "labels": samples.labels}
        for kind, array in arrays.items():
            shape = (copy_count * len(array), *array.shape[1:])
            header = encode(struct.pack(f">xxBB{len(shape)}I", 8, len(shape), *shape))
            body = encode(array.astype(np.uint8).tobytes())
            with (directory / f"{part}-{kind}-idx{len(shape)}-ubyte").open("wb") as file:
                file.writelines([header, *[body] * copy_count])


def write_npz(mnist, directory):
    train, test = load_parts(mnist).values()
    arrays = {"x_train": train.inputs, "y_train": train.labels, "x_test": test.inputs}
    np.savez_compressed(directory / "mnist.npz", **arrays, y_test=test.labels)


def write_pixel_csv(mnist, directory, copy_count=1):
    numerals = np.array([str(value) for value in range(256)], object)
    for part, samples in load_parts(mnist).items():
        rows = np.column_stack([samples.labels, samples.inputs])
        text = "".join(",".join(numerals[row]) + "\n" for row in rows)
        with (directory / f"mnist_{part}.csv").open("w") as file:
            file.writelines([text] * copy_count)


CASES = {
    "idx": write_idx,
    "idx-x10": partial(write_idx, copy_count=10),
    "gzip": partial(write_idx, encode=partial(gzip.compress, compresslevel=6)),
    "npz": write_npz,
    "pixel-csv": write_pixel_csv,
    "pixel-csv-x10": partial(write_pixel_csv, copy_count=10),
    "table-csv": lambda _, directory: write_table(directory / "a.csv", 1_000_000),
    "table-parquet": lambda _, directory: write_table(directory / "a.parquet", 1_000_000),
}
PANDAS_CASES = ("pixel-csv", "table-csv")


def get_peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def measure_reader(reader, directory):
    if reader == "pandas":
        import pandas as pd
    initial_peak, start = get_peak_megabytes(), time.perf_counter()
    if reader == "pandas":
        _ = [pd.read_csv(path) for path in directory.iterdir()]
    else:
        load_dataset(directory)
    print(json.dumps([time.perf_counter() - start, get_peak_megabytes() - initial_peak]))


def run_in_subprocess(*arguments):
    command = [sys.executable, "-m", "benchmarks.loading", *map(str, arguments)]
    return subprocess.check_output(command)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print_header("Case", "Reader", "Time", "Memory")
    for case in options.only:
        with tempfile.TemporaryDirectory() as directory:
            # A child inherits its parent's peak memory, so the parent must never hold data.
            run_in_subprocess("--write", case, options.mnist, directory)
            for reader in ("nunn", "pandas") if case in PANDAS_CASES else ("nunn",):
                runs = [
                    run_in_subprocess("--measure", reader, directory) for _ in range(options.rounds)
                ]
                seconds, megabytes = min(map(json.loads, runs))
                print_row(case, reader, format_duration(seconds), f"{megabytes:.0f} MB")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--write", case, mnist, directory]:
            CASES[case](Path(mnist), Path(directory))
        case ["--measure", reader, directory]:
            measure_reader(reader, Path(directory))
        case _:
            main()
