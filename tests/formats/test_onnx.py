import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nunn.core import activations
from nunn.core.activations import ACTIVATIONS, HIDDEN_ACTIVATIONS
from nunn.core.backprop import forward
from nunn.core.dataset import Samples, Table
from nunn.core.preprocessing import Preprocessor
from nunn.core.tasks import Classification
from nunn.core.tracing import COMPARISONS, FLOAT_OPERATORS
from nunn.formats.model_file import load_model
from nunn.formats.onnx import export_onnx
from nunn.training.evaluation import compute_outputs
from nunn.training.setup import ModelSpec
from tests.tables import create_mixed_samples

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def create_model(input_scale=None, **options):
    return ModelSpec(
        options | {"seed": 1}, topology=(6, 5, 4, 3), input_scale=input_scale
    ).build_model()


def create_session(model):
    exported = export_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    return onnxruntime.InferenceSession(exported, providers=["CPUExecutionProvider"])


def assert_same_outputs(model, scale=1):
    session = create_session(model)
    for row_count in (1, 17):
        inputs = np.random.default_rng(0).normal(size=(row_count, model.network.topology[0]))
        (outputs,) = session.run(["output"], {"input": inputs.astype(np.float32)})
        expected = forward(model.network, inputs * scale)[-1].activations
        assert_allclose(outputs, expected, rtol=1e-4, atol=1e-5)


def create_formula(operator):
    if operator in COMPARISONS:
        return lambda z: np.where(getattr(np, operator)(np.maximum(z, 0), 0), z, 2 * z + 1)
    if operator == "where":
        return lambda z: np.where(z > 0, 1, z)
    if operator.startswith("row_"):
        return lambda z: z - getattr(z, operator.removeprefix("row_"))(axis=-1, keepdims=True)
    function = getattr(np, operator)
    return lambda z: function(*(abs(z) + 0.5, z * z + 0.4)[: function.nin])


@pytest.mark.parametrize("output", ACTIVATIONS)
@pytest.mark.parametrize("hidden", HIDDEN_ACTIVATIONS)
def test_onnx_runtime_agrees(hidden, output):
    assert_same_outputs(create_model(activation=hidden, output_activation=output))


@pytest.mark.parametrize("operator", sorted(FLOAT_OPERATORS))
def test_every_traced_operator_is_exported(operator, monkeypatch):
    activation = activations.Activation(create_formula(operator), activations.linear_backward)
    monkeypatch.setitem(ACTIVATIONS, "linear", activation)
    assert_same_outputs(create_model(output_activation="linear"))


def test_a_float64_model_with_mixed_activations_is_exported(real_data):
    assert_same_outputs(load_model(real_data / "nunn/small-v2.json"))


def test_a_uniform_scale_is_part_of_the_graph():
    assert_same_outputs(create_model(input_scale=1 / 64), scale=1 / 64)


def test_pixels_go_in_divided_and_the_metadata_says_so():
    task, preprocessor = Classification(("a", "b", "c")), Preprocessor((2, 3), 1 / 255)
    model = replace(create_model(), task=task, preprocessor=preprocessor)
    assert_same_outputs(model)
    metadata = create_session(model).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["labels"]) == ["a", "b", "c"]
    assert json.loads(metadata["input_scale"]) == 1 / 255


@pytest.mark.parametrize("task", ["classification", "multi_label", "regression", "multi_output"])
def test_a_table_goes_in_raw_and_a_regression_comes_out_in_its_units(task):
    model = ModelSpec({"seed": 1}).build_model(create_mixed_samples(task))
    samples = create_mixed_samples(task, seed=1)
    income, age, colour, dates = samples.inputs.columns
    colour = replace(colour, categories=("red", "green", "unseen"))
    samples = replace(samples, inputs=Table((income, age, colour, dates)))
    columns = {
        "income": income,
        "age": age,
        "colour": np.array([*colour.categories, ""], object)[colour.codes],
        "date": (dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"),
    }
    (actual,) = create_session(model).run(None, {k: v[:, None] for k, v in columns.items()})
    expected = compute_outputs(model, samples)
    if model.task.kind == "regression":
        expected = model.task.decode(expected).reshape(actual.shape)
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


def test_a_numeric_table_has_one_input():
    inputs = np.random.default_rng(0).normal(100, 20, (50, 3)).astype(np.float32)
    samples = Samples(inputs, np.arange(50) % 2, (3,))
    model = ModelSpec().build_model(samples)
    (actual,) = create_session(model).run(None, {"input": inputs})
    assert_allclose(actual, compute_outputs(model, samples), atol=1e-5)
