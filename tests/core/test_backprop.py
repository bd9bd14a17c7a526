import numpy as np
import pytest

from nunn.core.activations import ACTIVATIONS, HIDDEN_ACTIVATIONS
from nunn.core.backprop import compute_deltas, compute_gradients, forward
from nunn.core.losses import LOSSES
from nunn.core.network import Layer, Network

LOSS_PAIRS = [(cost, name) for cost, loss in LOSSES.items() for name in loss.output_activations]


@pytest.mark.parametrize(("cost", "output"), LOSS_PAIRS)
@pytest.mark.parametrize("hidden", HIDDEN_ACTIVATIONS)
def test_gradients_agree_with_finite_differences(hidden, cost, output):
    rng = np.random.default_rng(1)
    shapes = [((4, 2), hidden), ((3, 4), hidden), ((3, 3), output)]
    network = Network(
        tuple(Layer(rng.normal(0, 0.5, s), rng.normal(0, 0.5, s[0]), name) for s, name in shapes)
    )
    inputs, targets = rng.normal(size=(6, 2)), rng.dirichlet(np.ones(3), 6)
    masks, weights = [2.0 * rng.integers(2, size=(6, size)) for size in (4, 3)], rng.random(6)
    # Binary cross-entropy is reported as a mean over the outputs, but descended as their sum.
    scale = 3 if (cost, output) == ("cross_entropy", "sigmoid") else 1

    def compute_loss(parameter_index, element_index, offset):
        parameters = [array.copy() for array in network.parameters]
        parameters[parameter_index][element_index] += offset
        outputs = forward(network.replace_parameters(parameters), inputs, masks)[-1].activations
        return scale * (weights * LOSSES[cost].value(outputs, targets, output)).mean()

    values = forward(network, inputs, masks)
    deltas = compute_deltas(network, values, targets, cost, masks)
    for index, gradient in enumerate(
        compute_gradients(network, values, deltas, weights).parameters
    ):
        for element, actual in np.ndenumerate(gradient):
            difference = compute_loss(index, element, 1e-6) - compute_loss(index, element, -1e-6)
            assert actual == pytest.approx(difference / 2e-6, rel=1e-5, abs=1e-6)


def test_derivatives_at_an_output_of_exactly_zero():
    zero, one = np.zeros(1), np.ones(1)
    assert ACTIVATIONS["relu"].backward(zero, zero, one) == 0
    assert ACTIVATIONS["leaky_relu"].backward(zero, zero, one) == 0.01
