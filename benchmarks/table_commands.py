"""Time whole nunn-train and nunn-predict commands on generated tables of 50 columns."""

import argparse
import multiprocessing
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import run_command
from benchmarks.common import format_duration, print_environment, print_header, print_row

NUMBER_COUNT, TEXT_COUNT = 44, 5
READ_WITH_PANDAS = (
    "import sys, time, pandas; start = time.perf_counter(); pandas.read_csv(sys.argv[1]); "
    "print(time.perf_counter() - start)"
)


def write_table(path: Path, row_count: int) -> None:
    """Write numbers with 1% missing, text with 8 categories, and a label that depends on both."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(NUMBER_COUNT, row_count)).round(4)
    codes = rng.integers(0, 8, (TEXT_COUNT, row_count))
    score = (
        numbers[0] * numbers[1] + np.sin(2 * numbers[2]) + codes[0] % 2 + 0.3 * numbers[3:9].sum(0)
    )
    words = np.array([f"kind_{index}" for index in range(8)])
    columns = {
        f"x{i}": pa.array(x, mask=rng.random(row_count) < 0.01) for i, x in enumerate(numbers)
    }
    columns |= {f"text{i}": words[column] for i, column in enumerate(codes)}
    columns["label"] = np.array(["low", "middle", "high"])[np.digitize(score, (-0.2, 1.2))]
    if path.suffix == ".parquet":
        parquet.write_table(pa.table(columns), path)
    else:
        csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))


def get_table(directory: Path, row_count: int) -> Path:
    path = directory / f"table-{row_count}.csv"
    if not path.exists():  # In a subprocess, because children inherit this one's peak memory.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_table, (path, row_count))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=(1000, 100_000, 1_000_000))
    parser.add_argument("--directory", type=Path, help="keep the tables and the models here")
    options = parser.parse_args()
    print_environment()
    print_header("Rows", "nunn-train", "nunn-predict", "pandas.read_csv, without its import")
    with tempfile.TemporaryDirectory() as temporary:
        directory = (options.directory or Path(temporary)).resolve()
        for row_count in options.rows:
            table, model = get_table(directory, row_count), directory / f"model-{row_count}.json"
            results = [
                run_command("nunn-train", table, "-s", model),
                run_command("nunn-predict", "-l", model, table, "-o", directory / "output.csv"),
            ]
            cells = [f"{format_duration(r.seconds)}, {r.megabytes:.0f} MB" for r in results]
            pandas_output = run_command(sys.executable, "-c", READ_WITH_PANDAS, table).lines[0][1]
            print_row(f"{row_count:,}", *cells, format_duration(float(pandas_output)))


if __name__ == "__main__":
    main()
