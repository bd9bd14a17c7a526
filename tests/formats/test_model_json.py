import json
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import getitem

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from nunn.core.activations import ACTIVATIONS, HIDDEN_ACTIVATIONS
from nunn.core.dataset import DataSource, ValidationSplit
from nunn.core.metrics import Scores
from nunn.core.model import DataRecord, EpochResult, ResumeState
from nunn.core.network import Network, OptimizerState
from nunn.core.preprocessing import Preprocessor
from nunn.core.settings import Settings
from nunn.core.tasks import Classification
from nunn.errors import NunnError, SettingsError
from nunn.formats.model_file import parse_model, serialize_model
from tests.small_models import create_small_model, describe_model, get_network_bytes

TEXT = st.text('a1 "\\\n\0é漢🙂')


def round_trip(model):
    return parse_model(serialize_model(model), "m.json")


def create_document(online, foreign=False):
    """Return the JSON of a model that has every optional field."""
    model, scores = create_small_model(options={"online": online}), Scores(9, 1, 0.5, 0.5, 0.5)
    state, result = OptimizerState((model.network,), 3), EpochResult(1, 0.5, 9, 0.1, test=scores)
    model = replace(
        model,
        optimizer_state=state,
        task=replace(model.task, names=("a",) * 3),
        split=ValidationSplit(1, 2),
        test_scores=scores,
        data=DataRecord(DataSource("/data"), "abc"),
        resume_state=ResumeState(model.settings, model.network, state, 0, (result,), "abc"),
    )
    saved = json.loads(serialize_model(model))
    if foreign:
        del saved["nunn"]
    return saved


def load_edited(saved, path=("ignored",), value=None):
    saved = json.loads(json.dumps(saved))
    reduce(getitem, path[:-1], saved)[path[-1]] = value
    return parse_model(json.dumps(saved).encode(), "m.json")


@st.composite
def generate_models(draw):
    topology = tuple(draw(st.lists(st.integers(1, 4), min_size=2, max_size=4)))
    options = {
        "online": st.booleans(),
        "activation": st.sampled_from(HIDDEN_ACTIVATIONS),
        "output_activation": st.sampled_from(list(ACTIVATIONS)),
        "cost": st.sampled_from(["mse", "cross_entropy"]),
        "optimizer": st.sampled_from(["sgd", "adam"]),
        "learning_rate": st.floats(0, 10),
        "momentum": st.floats(0, 0.999),
        "seed": st.integers(0, 2**63 - 1),
    }
    model = create_small_model(topology, draw(st.fixed_dictionaries(options)))
    width = draw(st.sampled_from([32, 64]))

    def draw_network():
        finite = st.floats(allow_nan=False, allow_infinity=False, width=width)
        return model.network.map_parameters(
            lambda array: draw(arrays(f"float{width}", array.shape, elements=finite))
        )

    count = len(model.task.labels)
    label = st.integers(-(2**63), 2**63 - 1) | TEXT | st.floats(-1e9, 1e9) | st.booleans()
    state = OptimizerState((draw_network(),), draw(st.integers(0, 10**12)))
    return replace(
        model,
        network=draw_network(),
        optimizer_state=state if draw(st.booleans()) else None,
        task=replace(
            model.task,
            labels=tuple(draw(st.lists(label, min_size=count, max_size=count, unique=True))),
            names=draw(st.none() | st.tuples(*[TEXT] * count)),
        ),
        preprocessor=Preprocessor(topology[:1], draw(st.floats(1e-30, 1e30))),
    )


@given(generate_models())
def test_a_round_trip_changes_no_bit(model):
    loaded = round_trip(model)
    assert get_network_bytes(loaded.network) == get_network_bytes(model.network)
    assert describe_model(loaded) == describe_model(model)
    if model.optimizer_state and model.settings.online and model.settings.optimizer == "sgd":
        assert get_network_bytes(loaded.optimizer_state.slots[0]) == get_network_bytes(
            model.optimizer_state.slots[0]
        )
        assert loaded.optimizer_state.step_count == model.optimizer_state.step_count
    else:
        assert loaded.optimizer_state is None


@pytest.mark.parametrize("online", [False, True])
def test_the_float32_that_rounds_twice_and_its_neighbours_survive(online):
    model = create_small_model((3, 2), {"online": online})
    values = (0x15AE43FD + np.arange(-1, 2, dtype=np.int32)).view(np.float32)
    model.network.layers[0].weights[:] = values, -values
    assert get_network_bytes(round_trip(model).network) == get_network_bytes(model.network)


def test_weights_in_column_major_order_are_saved():
    model = create_small_model((4, 3))
    (layer,) = model.network.layers
    network = Network((replace(layer, weights=np.asfortranarray(layer.weights)),))
    assert get_network_bytes(
        round_trip(replace(model, network=network)).network
    ) == get_network_bytes(model.network)


def test_the_online_file_has_nunns_layout():
    saved, model = create_document(online=True, foreign=True), create_small_model()
    layers = saved.pop("layers")
    assert saved == {
        "type": "ann",
        "version": 2,
        "learningRate": 0.025,
        "momentum": 0.5,
        "costFunction": "mse",
        "topology": [4, 5, 3],
        "activations": ["sigmoid", "sigmoid"],
        "inputs": [0, 0, 0, 0],
    }
    assert layers[1][2].keys() == {"bias", "weights", "deltaW"}
    assert_allclose(layers[1][2]["weights"], model.network.layers[1].weights[2])


def test_the_matrix_file_has_nunns_layout():
    saved, model = create_document(online=False, foreign=True), create_small_model()
    layers = saved.pop("layers")
    assert saved == {
        "model_type": "mlp_matrix",
        "version": 1,
        "learningRate": 0.025,
        "momentum": 0.5,
        "costFunction": "mse",
        "optimizer": "sgd",
    }
    assert layers[0] == {"size": 4, "activation": "none"}
    assert layers[1].keys() == {"size", "activation", "W", "b"}
    assert_allclose(layers[1]["W"], model.network.layers[0].weights)


def test_delta_w_is_the_velocity():
    saved = create_document(True, foreign=True)
    model = load_edited(saved, ("layers", 0, 0, "deltaW"), [1, -2, 0, 4])
    assert model.optimizer_state.slots[0].layers[0].weights[0].tolist() == [1, -2, 0, 4]


def test_the_resume_state_round_trips_bit_for_bit():
    model = load_edited(create_document(online=False))
    state = model.resume_state
    assert get_network_bytes(state.network) == get_network_bytes(model.network)
    assert get_network_bytes(state.optimizer_state.slots[0]) == get_network_bytes(model.network)
    assert (state.settings, state.results[0].test) == (model.settings, model.test_scores)


@pytest.mark.parametrize("online", [False, True])
def test_a_foreign_file_is_float64_with_numbered_classes(online):
    model = load_edited(create_document(online, foreign=True))
    assert model.network.dtype == np.float64
    assert (model.task, model.preprocessor) == (Classification((0, 1, 2)), Preprocessor((4,)))
    assert model.settings == Settings((5,), online=online, batch=1 if online else 100)


@pytest.mark.parametrize(("key", "value"), [("momentum", 1.5), ("learningRate", -1)])
def test_an_invalid_rate_or_momentum_falls_back_to_the_default(key, value):
    saved = create_document(True, foreign=True) | {"learningRate": 0.3, "momentum": 0.9}
    settings = load_edited(saved, (key,), value).settings
    expected = (0.3, 0.5) if key == "momentum" else (0.025, 0.9)
    assert (settings.learning_rate, settings.momentum) == expected


def test_an_edited_learning_rate_takes_precedence():
    assert load_edited(create_document(False), ("learningRate",), 0.5).settings.learning_rate == 0.5


def test_a_missing_key_is_never_guessed():
    options = {"optimizer": "adam", "cost": "cross_entropy", "activation": "relu"}
    matrix = json.loads(serialize_model(create_small_model(options=options)))
    del matrix["optimizer"], matrix["costFunction"]
    assert load_edited(matrix).settings == create_small_model(options=options).settings
    online = create_document(online=True)
    del online["activations"]
    with pytest.raises(NunnError, match='"activations" should cover 2 layers'):
        load_edited(online)


def test_machine_settings_are_not_inherited():
    model = create_small_model(options={"threads": 7, "backend": "opencl", "device": "1"})
    assert round_trip(model).settings == create_small_model().settings
    assert (
        load_edited(create_document(False), ("nunn", "settings", "threads"), 7).settings.threads
        == 0
    )


@pytest.mark.parametrize("label", [b"bytes", float("inf"), 2**70, "\ud800"])
def test_a_label_that_json_cannot_hold_is_refused(label):
    with pytest.raises(NunnError, match="label"):
        serialize_model(create_small_model(task=Classification((0, 1, label))))


@pytest.mark.parametrize(
    ("online", "path", "value", "cause"),
    [
        (False, ("layers", 1, "W", 2, 1), None, '"W" values of layer 1 contain null'),
        (False, ("layers", 1, "W", 2, 1), float("nan"), "contains NaN"),
        (False, ("layers", 1, "b", 0), -float("inf"), "contains NaN or infinity"),
        (False, ("layers", 1, "b", 0), 1e39, "infinity"),
        (False, ("layers", 2, "W", 0), [1, 2], "ragged"),
        (False, ("layers", 2, "size"), 4, "do not have shape .4, 5."),
        (False, ("layers", 1, "size"), 10**9, "1 to 1,000,000 neurons"),
        (False, ("layers", 1, "activation"), "swish", "unknown hidden activation 'swish'"),
        (False, ("layers", 1, "activation"), "softmax", "unknown hidden activation 'softmax'"),
        (False, ("costFunction",), "hinge", "unknown cost function"),
        (False, ("learningRate",), None, "got null at learningRate"),
        (False, ("version",), 2, "upgrade nunn"),
        (False, ("nunn",), {"format_version": 3}, "upgrade nunn"),
        (False, ("nunn", "task", "labels"), [0, 1], "labels does not fit 3 outputs"),
        (False, ("nunn", "task", "labels"), [0, 1, 1], "duplicate"),
        (False, ("nunn", "preprocessor", "input_shape"), [3, 3], "does not fit 4 inputs"),
        (False, ("nunn", "settings", "dropout"), 2, "dropout must be"),
        (True, ("version",), 3, "upgrade nunn"),
        (True, ("layers", 1, 0, "bias"), None, "null"),
        (True, ("layers", 1, 0, "weights"), [1], "ragged"),
        (True, ("layers", 1, 0), {}, "missing required field weights"),
        (True, ("topology",), [4, 5, 5, 3], "should cover 3 layers"),
        (True, ("topology",), [10**6, 10**6, 3], "exceed the limit"),
        (True, ("activations", 1), "mish", "unknown activation 'mish'"),
    ],
)
def test_a_corrupt_model_fails_with_its_cause(online, path, value, cause):
    with pytest.raises(NunnError, match=f"^cannot load m.json: .*{cause}") as caught:
        load_edited(create_document(online), path, value)
    assert not isinstance(caught.value, SettingsError)  # A bad file is no usage error.


def iterate_paths(value, path=()):
    """Yield the path to every value in a document, and to the first items of item list."""
    children = value.items() if isinstance(value, dict) else ()
    for key, child in enumerate(value[:2]) if isinstance(value, list) else children:
        yield (*path, key)
        yield from iterate_paths(child, (*path, key))


@pytest.mark.parametrize("online", [False, True])
def test_any_value_anywhere_gives_a_valid_model_or_a_nunn_error(online):
    saved = create_document(online)
    for path in iterate_paths(saved):
        for value in (None, True, 0, -1, 2**64 - 1, 1e308, "", "x", [], [[]], [{}], {}, {"a": 1}):
            with suppress(NunnError):
                model = load_edited(saved, path, value)
                assert get_network_bytes(round_trip(model).network) == get_network_bytes(
                    model.network
                )
