import numpy as np
import pytest
from numpy.testing import assert_allclose

from nunn.core.activations import ACTIVATIONS
from nunn.core.metrics import MetricSpec, compute_confusion_matrix, compute_metric_sums


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
def test_huge_logits_give_finite_losses(output, dtype):
    outputs = ACTIVATIONS[output].forward(np.array([[1000, -1000], [-1000, 1000]], dtype))
    sums = compute_metric_sums(outputs, np.array([1, 1]), MetricSpec(output, "mse"))
    assert (sums.error_count, sums.losses["mse"]) == (1, 1)
    assert 20 < sums.losses["cross_entropy"] < 2000


def test_sums_match_a_worked_example():
    outputs, classes = np.array([[0.8, 0.4], [0.6, 0.5]]), np.array([0, 1])
    sums = compute_metric_sums(outputs, classes, MetricSpec("sigmoid", "mse"))
    assert_allclose(sums.losses["mse"], (0.04 + 0.16 + 0.36 + 0.25) / 2)
    assert_allclose(sums.losses["cross_entropy"], -np.log(0.8 * 0.6 * 0.4 * 0.5) / 2)
    assert compute_confusion_matrix(classes, outputs.argmax(1), 2).tolist() == [[1, 0], [1, 0]]
