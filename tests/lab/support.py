"""Shared by the lab's tests: an in-process client, a real process, and small models and data."""

import base64
import io
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np

from nunn.core.backprop import forward
from nunn.core.dataset import Samples
from nunn.core.settings import OPTIONS
from nunn.formats.model_file import load_model
from nunn.lab.app import create_app
from nunn.lab.state import LabState
from nunn.training.setup import ModelSpec
from tests.ocr.support import get_test_samples

TOKEN, TICKET = "the-token", "the-ticket"
DIGITS = get_test_samples()
SEVEN = DIGITS.inputs[0].reshape(28, 28)
QUICK_OPTIONS = {"hidden_layers": "16", "epochs": "3", "learning_rate": "1", "seed": "1"}
ENDLESS_OPTIONS = QUICK_OPTIONS | {"epochs": "100000000"}


class LabClient:
    """A lab whose HTTP API is called in this process. Its files are in NUNN_LAB_HOME."""

    def __init__(self):
        self.state = LabState()
        self.client = create_app(self.state, TOKEN, TICKET).test_client()

    def send(self, path, body=None, **options):
        return self.client.post(f"/{TOKEN}/api/{path}", json=body, **options)

    def get(self, path):
        return self.client.get(f"/{TOKEN}/api/{path}").json

    def post(self, path, body=None, /, **fields):
        response = self.send(path, fields if body is None else body)
        assert response.status_code == 200, response.json
        return response.json

    def get_error(self, path, body=None, /, status=400, **fields):
        response = self.send(path, fields if body is None else body)
        assert response.status_code == status, response.json
        return response.json["error"]

    def train(self, overrides=QUICK_OPTIONS, **form):
        return self.wait_for_run(self.post("runs", overrides=overrides, **form))

    def wait_for_run(self, run):
        self.state.run_store.get_run(run["id"]).thread.join()
        return self.get(f"runs/{run['id']}")

    def save_model(self, run):
        return load_model(self.post(f"runs/{run['id']}/save", name="copy", overwrite=True)["path"])


def train_in_lab(options, data_directory, load_path=None):
    """Train through the HTTP API and return the saved model. Set NUNN_LAB_HOME first."""
    lab = LabClient()
    overrides = {
        name: OPTIONS[name].format(OPTIONS[name].validate(v)) for name, v in options.items()
    }
    if load_path:
        lab.post("model/load", str(load_path))
    start_from = "active" if load_path else "new"
    status = lab.train(overrides, data="path", path=str(data_directory), start_from=start_from)
    assert status["state"] == "finished", status["error"]
    return lab.save_model(status)


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def decode_image(image):
    pixels = np.frombuffer(base64.b64decode(image["data"]), np.uint8)
    return pixels.reshape(image["height"], image["width"])


def encode_png(image):
    file = io.BytesIO()
    image.convert("RGBA").save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def compute_activations(network, inputs):
    """Return each layer's activations, starting with the inputs."""
    values = forward(network, inputs.reshape(-1, network.topology[0]))
    return [values[0].inputs, *(layer.activations for layer in values)]


def create_model(class_count=10, shape=(28, 28), topology=None, names=None, **options):
    inputs = np.full((class_count, np.prod(shape)), 255, np.uint8)
    samples = Samples(inputs, np.arange(class_count), shape, names or {})
    return ModelSpec({"hidden_layers": [20], "seed": 0} | options, topology=topology).build_model(
        samples
    )


def write_data(directory, x_train, y_train, x_test, y_test):
    directory.mkdir()
    np.savez(directory / "data.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    return str(directory)


def write_table(directory):
    """Write 300 boxes, whose `size`, `price`, `wide` and `tall` follow from the other columns."""
    lines = ["width,height,material,size,price,wide,tall"]
    for index, (width, height) in enumerate(np.random.default_rng(0).uniform(1, 9, (300, 2))):
        material, size = ["oak", "pine"][index % 2], "large" if width + height > 10 else "small"
        price = 1000 * (width + 2 * height + index % 2)
        flags = f"{int(width > 5)},{int(height > 5)}"
        lines.append(f"{width:.2f},{height:.2f},{material},{size},{price:.1f},{flags}")
    (directory / "boxes.csv").write_text("\n".join(lines))
    return str(directory / "boxes.csv")


@contextmanager
def launch_lab(home, *options, **environment):
    """Yield a nunn-lab process, with the URL that it printed as `url`."""
    command = [sys.executable, "-c", "from nunn.cli.lab import main; main()", *options]
    environment = os.environ | {"NUNN_LAB_HOME": str(home)} | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url, process.stderr.read()
            yield process
        finally:
            process.kill()
