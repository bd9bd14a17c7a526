"""The library's predict_proba against ONNX Runtime, on the same model and float32 inputs."""

import tempfile
import timeit
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import nunn
from benchmarks import common
from benchmarks.cells import Cell
from benchmarks.commands import run_command
from benchmarks.common import (
    format_duration,
    format_ratio,
    format_topology,
    print_header,
    print_row,
)
from benchmarks.workers import run_in_worker
from benchmarks.workloads import ROUND_COUNT, Workload
from nunn.backends.cpu_count import count_available_cpus
from nunn.core.arrays import Array, to_float_inputs
from nunn.formats.model_file import save_model

LARGE_SAMPLE_COUNT = 10_000
CELLS = (
    Cell("mnist", (300,), 100),
    Cell("mnist", (800, 400), 100, "relu", "softmax"),
    Cell("standardised", (300,), 100),
    Cell("standardised", (512, 256, 128), 100, "tanh", "softmax"),
    Cell("table", (32, 16), 100, "relu", "softmax"),
)


def write_model_and_inputs(workload: Workload, directory: Path) -> None:
    workload = replace(workload, sample_count=LARGE_SAMPLE_COUNT)
    save_model(workload.create_trainer("nunn", 1).run(), directory / "model.json")
    inputs = to_float_inputs(workload.load_samples().inputs)
    np.save(directory / "inputs.npy", np.resize(inputs, (LARGE_SAMPLE_COUNT, inputs.shape[1])))


def time_nunn(directory: Path, count: int) -> tuple[float, Array]:
    inputs, model = np.load(directory / "inputs.npy")[:count], nunn.load(directory / "model.json")
    return time_call(lambda: model.predict_proba(inputs))


def time_onnx(directory: Path, count: int, threads: int) -> tuple[float, Array]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(
        directory / "model.onnx", options, ["CPUExecutionProvider"]
    )
    feed = {session.get_inputs()[0].name: np.load(directory / "inputs.npy")[:count]}
    output_names = [session.get_outputs()[0].name]
    return time_call(lambda: session.run(output_names, feed)[0])


def time_call(predict: Callable[[], Array]) -> tuple[float, Array]:
    """The seconds per call in the fastest of five rounds, and the result."""
    outputs = predict()
    calls = max(1, int(0.02 / timeit.timeit(predict, number=1)))
    return min(timeit.repeat(predict, number=calls, repeat=5)) / calls, outputs


def main() -> None:
    mnist = common.create_parser(__doc__).parse_args().mnist
    common.print_environment()
    print_header("Model", "Inputs", "Samples", "ONNX Runtime", "nunn", "Ratio")
    for cell in CELLS:
        with tempfile.TemporaryDirectory() as name:
            directory = Path(name)
            run_in_worker("nunn", write_model_and_inputs, cell.create_workload(mnist), directory)
            run_command("nunn-topo", "-l", directory / "model.json", "-s", directory / "model.onnx")
            for count in (1, LARGE_SAMPLE_COUNT):
                onnx, own = [], []
                for _ in range(ROUND_COUNT):
                    # ONNX Runtime gets the better of one thread and all cores.
                    for threads in (1, count_available_cpus()):
                        onnx.append(run_in_worker("ONNX", time_onnx, directory, count, threads))
                    own.append(run_in_worker("nunn", time_nunn, directory, count))
                peer_time, expected = min(onnx, key=lambda item: item[0])
                own_time, outputs = min(own, key=lambda item: item[0])
                probabilities = [
                    item / item.sum(axis=1, keepdims=True) for item in (outputs, expected)
                ]
                np.testing.assert_allclose(*probabilities, atol=1e-4)
                model = f"{format_topology(cell.topology)} {cell.activation}"
                times = format_duration(peer_time), format_duration(own_time)
                print_row(model, cell.data, count, *times, format_ratio(peer_time / own_time))


if __name__ == "__main__":
    main()
