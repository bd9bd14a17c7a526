import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nunn.backends.registry import create_predictor
from nunn.core.dataset import DataSource, Samples, ValidationSplit
from nunn.core.metrics import Scores
from nunn.core.model import DataRecord
from nunn.core.preprocessing import Preprocessor
from nunn.core.settings import Settings
from nunn.core.tasks import Classification
from nunn.errors import NunnError
from nunn.formats import model_file
from nunn.formats.model_file import load_model, parse_model, save_model
from nunn.training.evaluation import compute_outputs, evaluate_model
from tests.small_models import create_small_model, describe_model, get_network_bytes

FROZEN = Path(__file__).parents[1] / "frozen"
FROZEN_NAMES = ["matrix-v1.json", "online-v1.json", "legacy.net"]


def predict_outputs(model, network_inputs):
    return create_predictor(model.network, Settings(backend="numpy"))(network_inputs)


@pytest.mark.parametrize("name", ["ocr_test.net", "ocr_test.json"])
def test_nunns_own_model_scores_as_it_does_there(real_data, name):
    images, labels = (
        np.frombuffer(gzip.decompress((real_data / "mnist" / file).read_bytes())[header:], np.uint8)
        for file, header in (("t10k-images-idx3-ubyte.gz", 16), ("t10k-labels-idx1-ubyte.gz", 8))
    )
    model = load_model(real_data / "nunn" / name)
    assert model.preprocessor == Preprocessor((28, 28), 1 / 255)
    scores = evaluate_model(model, Samples(images.reshape(-1, 784), labels, (28, 28)))
    assert scores.error_count == 322
    assert scores.mse == pytest.approx(0.0335748, abs=5e-8)
    assert scores.cross_entropy == pytest.approx(0.0490241, abs=5e-8)


def test_a_version_2_file_gives_nunns_outputs(real_data):
    model = load_model(real_data / "nunn/small-v2.json")
    assert model.network.activations == ("tanh", "leaky_relu", "sigmoid")
    assert model.settings.cost == "cross_entropy"
    for case in json.loads((real_data / "nunn/small-v2.outputs.json").read_text()):
        outputs = predict_outputs(model, np.array([case["input"]]))
        assert_allclose(outputs[0], case["output"], rtol=1e-13)


def test_converting_a_legacy_file_loses_nothing(real_data, tmp_path):
    legacy = load_model(real_data / "nunn/tictactoe.net")
    save_model(legacy, tmp_path / "converted.json")
    for path in (tmp_path / "converted.json", real_data / "nunn/tictactoe.json"):
        model = load_model(path)
        assert get_network_bytes(model.network) == get_network_bytes(legacy.network)
        assert get_network_bytes(model.optimizer_state.slots[0]) == get_network_bytes(
            legacy.optimizer_state.slots[0]
        )
        assert describe_model(model) == describe_model(legacy)


# The frozen files represent those that users have saved. Never regenerate them; add new ones.
@pytest.mark.parametrize("name", FROZEN_NAMES)
def test_frozen_models_keep_their_outputs(name):
    outputs = predict_outputs(load_model(FROZEN / name), np.array([[0.0, 0.25, 0.5, 1.0]]))
    expected = json.loads((FROZEN / "outputs.json").read_text())[name]
    assert_allclose(outputs[0], expected, rtol=1e-5)


PREDICTIONS = json.loads((FROZEN / "predictions-v1.json").read_text("utf-8"))


@pytest.mark.parametrize("name", PREDICTIONS)
def test_migrated_models_predict_as_version_1_did(name, tmp_path):
    expected = PREDICTIONS[name]
    inputs = np.array(expected["inputs"])
    save_model(load_model(FROZEN / name), tmp_path / "version-2.json")
    for model in map(load_model, (FROZEN / name, tmp_path / "version-2.json")):
        outputs = compute_outputs(model, Samples(inputs, None, inputs.shape[1:]))
        assert model.task.decode(outputs).tolist() == expected["predictions"]
        probabilities = model.task.compute_probabilities(outputs, model.network.activations[-1])
        assert_allclose(probabilities, expected["probabilities"], rtol=1e-4)


@pytest.mark.parametrize("name", ["data", "50% é", "%41", "\udcff"])
def test_the_data_path_is_relative_to_the_model_file(name, tmp_path):
    (tmp_path / "old").mkdir()
    record = DataRecord(DataSource(str(tmp_path / "old" / name)), "abc")
    save_model(create_small_model(data=record), tmp_path / "old/m.json")
    assert str(tmp_path).encode() not in (tmp_path / "old/m.json").read_bytes()
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert load_model(moved / "m.json").data == DataRecord(DataSource(str(moved / name)), "abc")


def test_the_frozen_matrix_model_has_every_field():
    model = load_model(FROZEN / "matrix-v1.json")
    assert model.settings == Settings(
        hidden_layers=(3, 2),
        activation="leaky_relu",
        output_activation="softmax",
        cost="cross_entropy",
        optimizer="adam",
        learning_rate=0.004,
        momentum=0.9,
        epochs=7,
        batch=16,
        init="he",
        schedule="cosine",
        weight_decay=0.02,
        dropout=0.1,
        label_smoothing=0.05,
        augment=0.5,
        validation=20,
        patience=3,
        keep="best",
        seed=42,
    )
    assert model.network.dtype == np.float32
    assert model.task == Classification((1, 2, 5), ("A", "B", "É"))
    assert model.preprocessor == Preprocessor((2, 2), 1 / 255)
    assert (model.epochs_trained, model.chosen_on) == (6, "validation")
    assert model.split == ValidationSplit(20, 100)
    assert model.test_scores == Scores(50, 4, 0.25, 0.125, 0.25)
    assert model.validation_scores == Scores(20, 1, 0.5, 0.0625, 0.5)
    assert model.optimizer_state is None


def test_the_frozen_online_model_has_every_field():
    model = load_model(FROZEN / "online-v1.json")
    assert model.settings == Settings(
        hidden_layers=(3,), activation="tanh", online=True, batch=1, keep="last", seed=7
    )
    assert (model.task.labels, model.preprocessor) == (("no", "yes"), Preprocessor((4,), 1 / 64))
    (velocity,) = model.optimizer_state.slots
    assert model.optimizer_state.step_count == 300
    assert velocity.layers[0].weights[0].tolist() == [0.0, 0.125, 0.25, 0.375]
    assert velocity.layers[1].biases.tolist() == [-0.5, -0.25]


ENCODERS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "padding": lambda text: ("\n\n \t" + text.replace("\n", " \t\n\n")).encode(),
    "one line": lambda text: " ".join(text.split()).encode(),
}


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("name", FROZEN_NAMES)
def test_a_file_saved_by_an_editor_is_the_same_model(name, encoder):
    clean = load_model(FROZEN / name)
    model = parse_model(ENCODERS[encoder]((FROZEN / name).read_text("utf-8")), "renamed.txt")
    assert get_network_bytes(model.network) == get_network_bytes(clean.network)
    assert describe_model(model) == describe_model(clean)


@pytest.mark.parametrize("name", FROZEN_NAMES)
def test_a_truncated_file_fails(name):
    data = (FROZEN / name).read_bytes().rstrip()
    for length in range(4, len(data)):
        with pytest.raises(NunnError, match=r"cannot load m: the file is truncated"):
            parse_model(data[:length], "m")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (gzip.compress(b"{}"), "extract"),
        (b"\x00\x00\x08\x03" + bytes(100), "not a model"),
        (b'{"name": "caf\xe9"}', "UTF-8"),
        (b'{"cells": []}', "not a model"),
        (b'{"a": 1}\n{"b": 2}\n', "line 2"),
    ],
)
def test_another_kind_of_file_is_named(tmp_path, content, cause):
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(NunnError, match=rf"m\.json: .*{cause}"):
        load_model(tmp_path / "m.json")


@pytest.mark.parametrize("name", ["missing.json", "."])
def test_an_unreadable_path_is_named(tmp_path, name):
    with pytest.raises(NunnError, match="cannot load"):
        load_model(tmp_path / name)


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(model_file, "MAX_FILE_BYTES", 100)
    with pytest.raises(NunnError, match="exceed the limit of 100"):
        load_model(FROZEN / "matrix-v1.json")


def test_a_model_that_is_not_finite_never_replaces_a_file(tmp_path):
    model, path = create_small_model(), tmp_path / "m.json"
    save_model(model, path)
    before = path.read_bytes()
    model.network.layers[1].biases[0] = np.nan
    with pytest.raises(NunnError, match=r"m\.json: the weights contain NaN"):
        save_model(model, path)
    assert path.read_bytes() == before


def test_saving_to_an_onnx_file_exports(tmp_path):
    onnx = pytest.importorskip("onnx")
    save_model(create_small_model(), tmp_path / "m.ONNX")
    onnx.checker.check_model(onnx.load(tmp_path / "m.ONNX", format="protobuf"))
    with pytest.raises(NunnError, match="ONNX is only exported"):
        load_model(tmp_path / "m.ONNX")


def test_a_million_weights_round_trip(tmp_path):
    model = create_small_model((784, 1000, 300, 10))
    save_model(model, tmp_path / "large.json")
    is_same = get_network_bytes(load_model(tmp_path / "large.json").network) == get_network_bytes(
        model.network
    )
    (tmp_path / "large.json").unlink()
    assert is_same
