import numpy as np
import pytest

from nunn.core.activations import HIDDEN_ACTIVATIONS
from nunn.core.network import Network
from nunn.lab.attribution import compute_mean_gradient
from tests.lab.support import DIGITS, compute_activations
from tests.ocr.support import get_bundled_model
from tests.small_models import create_random_network


def compute_change(network, neuron, inputs):
    return np.diff(compute_activations(network, np.stack([0 * inputs, inputs]))[-1][:, neuron])[0]


@pytest.mark.parametrize("activation", HIDDEN_ACTIVATIONS)
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_attributions_sum_to_the_change_from_a_blank_input(activation, depth):
    rng = np.random.default_rng(depth)
    network = create_random_network((20, 12, 8, 4), (activation, activation, "softmax"), rng)
    network, inputs = Network(network.layers[:depth]), rng.random(20, np.float32)
    for neuron in range(4):
        total = compute_mean_gradient(network, neuron, inputs) @ inputs
        assert total == pytest.approx(compute_change(network, neuron, inputs), rel=1e-3, abs=1e-3)


def test_attributions_sum_to_the_change_in_the_bundled_model():
    network = get_bundled_model().network
    for pixels, label in zip(DIGITS.inputs[:20], DIGITS.labels, strict=False):
        inputs = pixels / np.float32(255)
        total = compute_mean_gradient(network, label, inputs) @ inputs
        assert total == pytest.approx(compute_change(network, label, inputs), abs=1e-3)
