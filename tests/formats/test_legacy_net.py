from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nunn.errors import NunnError
from nunn.formats.model_file import parse_model

TEXT = """ann 0.4 0.9 inputs 2 0 0 topology 3 2 1 1
layer neuron 0.5  2 1 -2e-003  2 0.25 0
layer neuron -1   1 3          1 0.125"""


def test_every_number_is_read_into_its_field():
    model = parse_model(TEXT.encode(), "m.net")
    hidden, output = model.network.layers
    assert (hidden.weights.tolist(), hidden.biases.tolist()) == ([[1, -0.002]], [0.5])
    assert (output.weights.tolist(), output.biases.tolist()) == ([[3]], [-1])
    assert model.network.activations == ("sigmoid", "sigmoid")
    assert model.optimizer_state.slots[0].layers[0].weights.tolist() == [[0.25, 0]]
    settings = model.settings
    assert (settings.learning_rate, settings.momentum, settings.cost) == (0.4, 0.9, "mse")
    assert settings.online
    assert model.task.labels == (0, 1)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("-2e-003", "nan", "contain NaN"),
        ("0.4", "inf", "NaN or infinite"),
        ("-2e-003", "-1.#IND", "expected a number, found '-1.#IND'"),
        ("0.5", "0,5", "expected a number, found '0,5'"),
        ("2 1 -2e-003", "1 1", "do not have shape .1, 2."),
        ("inputs 2", "inputs 4000000000", "truncated"),
        ("3 2 1 1", "3 2 1000000000 1", "1 to 1,000,000 neurons"),
        ("3 2 1 1", "3 2 2 1", "expected 'neuron', found 'layer'"),
        ("0.125", "0.125 layer", "follows the last neuron"),
    ],
)
def test_a_corrupt_file_fails_with_its_cause(old, new, cause):
    with pytest.raises(NunnError, match=f"^cannot load m.net: .*{cause}"):
        parse_model(TEXT.replace(old, new).encode(), "m.net")


@given(st.text("19.e-_n\0²٣", max_size=4) | st.integers().map(str) | st.floats().map(str))
def test_any_token_anywhere_gives_a_valid_model_or_a_nunn_error(token):
    tokens = TEXT.split()
    for index in range(len(tokens)):
        with suppress(NunnError):
            model = parse_model(
                " ".join([*tokens[:index], token, *tokens[index + 1 :]]).encode(), "m"
            )
            assert all(np.isfinite(layer.weights).all() for layer in model.network.layers)
