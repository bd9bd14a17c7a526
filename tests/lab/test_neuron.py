import math

import pytest
from numpy.testing import assert_allclose

from nunn.core.activations import ACTIVATIONS
from tests.lab.support import decode_image

SLIDERS = {"x1": 1, "x2": 2, "w1": 0.5, "w2": -1, "b": 0.25, "activation": "sigmoid"}


def test_the_sum_and_every_activation_are_right(lab):
    result = lab.post("neuron", **SLIDERS)
    assert (result["products"], result["z"]) == ([0.5, -2], -1.25)
    assert list(result["activations"]) == list(ACTIVATIONS)
    sigmoid, tanh = 1 / (1 + math.exp(1.25)), math.tanh(-1.25)
    for name, expected in {
        "sigmoid": (sigmoid, sigmoid * (1 - sigmoid)),
        "tanh": (tanh, 1 - tanh**2),
        "relu": (0, 0),
        "leaky_relu": (-0.0125, 0.01),
        "linear": (-1.25, 1),
    }.items():
        point = result["activations"][name]
        assert (point["output"], point["derivative"]) == pytest.approx(expected)


def test_binary_softmax_is_the_sigmoid(lab):
    curves = lab.post("neuron", **SLIDERS)["activations"]
    for part in ("curve", "output", "derivative"):
        assert_allclose(curves["softmax"][part], curves["sigmoid"][part])


@pytest.mark.parametrize("sign", [1, -1])
def test_relus_derivative_at_0_does_not_depend_on_rounding(lab, sign):
    assert 0.1 + 0.2 - 0.3 != 0
    weights = {"w1": sign * 0.1, "w2": sign * 0.2, "b": sign * -0.3}
    result = lab.post("neuron", x1=1, x2=1, activation="relu", **weights)
    derivatives = [result["activations"][name]["derivative"] for name in ("relu", "leaky_relu")]
    assert (result["z"], derivatives) == (0, [0, 0.01])


def test_the_curves_reach_the_largest_sum(lab):
    result = lab.post("neuron", x1=2, x2=2, w1=3, w2=3, b=3, activation="relu")
    assert result["axis"][-1] == result["z"] == 15


def test_the_plane_has_x2_upward_and_its_boundary_where_the_sum_is_0(lab):
    plane = lab.post("neuron", **SLIDERS)["plane"]
    levels = decode_image(plane["image"])
    assert (levels[0, 0], levels[-1, -1]) == (levels.min(), levels.max())
    assert_allclose([0.5 * x1 - x2 + 0.25 for x1, x2 in plane["boundary"]], 0, atol=1e-12)
    assert lab.post("neuron", **SLIDERS | {"w1": 0, "w2": 0})["plane"]["boundary"] is None
