import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nunn.lab.active_model import ActiveModel
from nunn.lab.serialization import encode_image
from tests.lab.support import DIGITS, SEVEN, compute_activations, create_model, decode_image


@pytest.fixture
def network(lab):
    lab.state.active = ActiveModel(create_model(hidden_layers=[1500, 6]), "model")
    return lab.state.active.model.network


def test_a_neurons_response_and_statistics(lab, network):
    result = lab.post("inspect", input=encode_image(SEVEN), layer=2, neuron=4)
    outputs, weights = compute_activations(network, DIGITS.inputs), network.layers[1].weights[4]
    bias = network.layers[1].biases[4]
    assert result["pre_activation"] == pytest.approx(weights @ outputs[1][0] + bias, abs=1e-4)
    assert result["activation"] == pytest.approx(outputs[2][0, 4], abs=1e-5)
    assert result["rank"] == list(np.argsort(-outputs[2][0])).index(4) + 1
    assert result["weights"]["std"] == pytest.approx(weights.std(), rel=1e-5)
    assert sum(result["weights"]["histogram"]) == 1500
    means = [outputs[2][DIGITS.labels == digit, 4].mean() for digit in range(10)]
    assert_allclose([item["value"] for item in result["class_means"]], means, rtol=1e-4)
    top_sample = decode_image(result["top_samples"][0]["image"]).ravel()
    assert_array_equal(top_sample, DIGITS.inputs[outputs[2][:, 4].argmax()])


def test_a_first_layer_pattern_is_the_weights(lab, network):
    pattern = lab.post("inspect", input=encode_image(SEVEN), layer=1, neuron=2)["pattern"]
    assert np.corrcoef(decode_image(pattern).ravel(), network.layers[0].weights[2])[0, 1] > 0.995


def test_the_ink_has_a_positive_attribution_to_the_predicted_class(lab):
    result = lab.post(
        "inspect", input=encode_image(SEVEN), layer=len(lab.get("model")["activations"])
    )
    change, levels = (
        result["activation"] - result["blank_activation"],
        decode_image(result["attribution"]),
    )
    assert result["neuron"] == 7 and change > 0.5
    assert result["attribution_sum"] == pytest.approx(change, abs=1e-3)
    assert set(levels[SEVEN == 0]) == {128} and levels[SEVEN > 0].mean() > 135


def test_only_samples_that_fire_the_neuron_are_shown(lab):
    model = create_model(activation="relu")
    layer = model.network.layers[0]
    pre_activations = np.sort(DIGITS.inputs / 255 @ layer.weights[1])
    layer.biases[:2] = -100, -pre_activations[-4]
    lab.state.active = ActiveModel(model, "model")
    dead, rare = (lab.post("inspect", input=encode_image(SEVEN), layer=1, neuron=n) for n in (0, 1))
    assert dead["top_samples"] == [] and set(decode_image(dead["attribution"]).flat) == {128}
    assert len(rare["top_samples"]) == np.count_nonzero(
        pre_activations > pre_activations[-4] + 0.01
    )


def test_a_large_layer_is_shown_a_page_at_a_time(lab, network):
    grid = lab.post("inspect", input=encode_image(SEVEN), layer=1, neuron=1499)["grid"]
    assert grid["start"] == 1024
    assert_allclose(
        grid["levels"], compute_activations(network, DIGITS.inputs[:1])[1][0, 1024:], atol=1e-3
    )
    assert "0 to 1499" in lab.get_error("inspect", input=encode_image(SEVEN), layer=1, neuron=1500)


def test_dimming_blanks_the_pixels_that_never_have_ink(lab, network):
    result = lab.post("inspect", input=encode_image(SEVEN), layer=1, dimmed=True)
    assert set(decode_image(result["pattern"]).ravel()[~DIGITS.inputs.any(axis=0)]) == {128}
