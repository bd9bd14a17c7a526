"""The tab's numbers, against a network written out here and against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nunn.data.iris import load_iris
from nunn.lab.iris_trainer import IrisTrainer

IRIS = load_iris()
MEASUREMENTS = IRIS.inputs.astype(float).round(1)
INPUTS = (MEASUREMENTS - MEASUREMENTS.min(axis=0)) / np.ptp(MEASUREMENTS, axis=0)
ROW = 70


def post_iris(lab, **changes):
    fields = {
        "session": "first",
        "species": 1,
        "learning_rate": 1,
        "step_count": 0,
        "layer": 3,
        "neuron": 1,
        "source": 0,
    }
    return lab.post("iris", measurements=MEASUREMENTS[ROW].tolist(), **fields | changes)


def compute_loss(view, rows=slice(None), offsets=None):
    """`offsets` maps (layer, neuron, source) to an offset for that weight."""
    weights = [np.array(layer) for layer in view["weights"]]
    for (layer, *index), change in (offsets or {}).items():
        weights[layer - 1][tuple(index)] += change
    activations = INPUTS[rows]
    for matrix, biases in zip(weights, view["biases"], strict=True):
        logits = activations @ matrix.T + biases
        activations = 1 / (1 + np.exp(-logits))
    target_logits = logits[np.arange(len(logits)), IRIS.labels[rows]]
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - target_logits)


def estimate_gradient(view, weight, rows=slice(None)):
    return (
        compute_loss(view, rows, {weight: 1e-6}) - compute_loss(view, rows, {weight: -1e-6})
    ) / 2e-6


def test_the_network_is_4_5_4_3_on_min_max_inputs(lab):
    view = post_iris(lab)
    assert [len(layer) for layer in view["activations"]] == [4, 5, 4, 3]
    assert_allclose(view["activations"][0], INPUTS[ROW])
    assert view["loss"] == pytest.approx(compute_loss(view))
    gradients = [np.ravel(part) for layer in view["gradients"] for part in layer.values()]
    assert view["gradient_norm"] == pytest.approx(np.linalg.norm(np.concatenate(gradients)))


@pytest.mark.parametrize("weight", [(1, 4, 3), (2, 0, 2), (3, 2, 1)])
def test_the_trace_adds_up_and_predicts_the_next_step(lab, weight):
    layer, neuron, source = weight
    view = post_iris(
        lab, step_count=30, learning_rate=0.7, layer=layer, neuron=neuron, source=source
    )
    trace, delta = view["trace"], view["deltas"][layer - 1][neuron]
    output = view["activations"][layer][neuron]
    expected_delta = (
        output - trace["target"] if layer == 3 else trace["output_gradient"] * trace["derivative"]
    )
    if layer < 3:
        assert np.dot(trace["outgoing_weights"], view["deltas"][layer]) == pytest.approx(
            trace["output_gradient"]
        )
    assert trace["change"] == pytest.approx(trace["next_weight"] - trace["weight"])
    assert expected_delta == pytest.approx(delta)
    assert trace["sample_gradient"] == pytest.approx(delta * view["activations"][layer - 1][source])
    assert trace["sample_gradient"] == pytest.approx(
        estimate_gradient(view, weight, [ROW]), abs=1e-8
    )
    assert trace["mean_gradient"] == pytest.approx(estimate_gradient(view, weight), abs=1e-8)
    assert trace["next_weight"] == pytest.approx(trace["weight"] - 0.7 * trace["mean_gradient"])
    assert (
        post_iris(lab, step_count=1, learning_rate=0.7)["weights"][layer - 1][neuron][source]
        == trace["next_weight"]
    )


def test_the_landscape_is_the_loss_of_30_stratified_flowers(lab):
    start, view = post_iris(lab), post_iris(lab, step_count=100, species=2)
    landscape, weights = view["landscape"], np.array(view["weights"][2][2])
    pair, rows = landscape["sources"], np.arange(0, 150, 5)
    assert set(pair) == set(np.argsort(abs(weights))[-2:])
    assert np.bincount(IRIS.labels[rows]).tolist() == [10, 10, 10]
    for column, row in [(0, 0), (3, 17), (20, 9)]:
        changes = np.array([landscape["xs"][column], landscape["ys"][row]]) - weights[pair]
        offsets = {(3, 2, source): change for source, change in zip(pair, changes, strict=True)}
        assert landscape["losses"][row][column] == pytest.approx(compute_loss(view, rows, offsets))
    assert len(landscape["path"]) == 101
    assert_allclose(landscape["path"][0], np.array(start["weights"][2][2])[pair])
    assert_allclose(landscape["path"][-1], weights[pair])


def test_a_long_history_keeps_its_extremes(lab):
    trainer, losses = IrisTrainer(), []
    for _ in range(3000):
        trainer.step(5)
        losses.append(trainer.state.loss)
    for _ in range(30):
        view = post_iris(lab, step_count=100, learning_rate=5)
    history = np.array(view["history"])
    assert len(history) <= 1024
    for start in range(16, 2992, 16):
        assert max(losses[start - 1 : start + 15]) in history[:, 1]
    turns = np.diff(np.sign(np.diff(np.array(view["landscape"]["path"])[:, 1])))
    assert np.count_nonzero(turns) > 50


def test_a_flat_landscape_uses_little_of_the_color_range(lab):
    trainer = lab.state.get_iris_trainer("first")
    trainer.state.network.layers[1].biases[:] = -20  # The output layer's inputs become 0.
    landscape = post_iris(lab)["landscape"]
    assert np.ptp(landscape["losses"]) < 1e-3 * np.ptp(landscape["color_range"])


def test_each_session_has_its_own_network(lab):
    post_iris(lab, step_count=5)
    assert [post_iris(lab, session=name)["iteration"] for name in ("second", "first")] == [0, 5]


def test_steps_reduce_the_loss_and_reset_restores_the_weights(lab):
    start = post_iris(lab)
    for _ in range(6):
        view = post_iris(lab, step_count=100)
    assert view["accuracy"] > 0.95
    assert view["history"][-1] == [600, view["loss"]]
    assert post_iris(lab, reset=True) == start
    assert post_iris(lab, reset=True, new_weights=True)["weights"] != start["weights"]
