"""The loss as a function of two weights, with all others fixed, and the trajectory of the two."""

import numpy as np

from nunn.core.activations import softmax
from nunn.core.backprop import forward
from nunn.core.losses import LOSSES
from nunn.lab.iris_trainer import COST, INPUTS, IRIS, TARGETS, IrisTrainer
from nunn.lab.serialization import Json

ROWS = slice(None, None, 5)  # Iris is sorted by species, so this takes 10 flowers of each.
GRID_SIZE = 21
MARGIN = 2
MIN_COLOR_RANGE = 1  # In units of the loss, so that a flat landscape has a uniform color.


def compute_landscape(trainer: IrisTrainer, neuron: int) -> Json:
    """Vary the two largest weights of an output neuron. `losses` has a row for each y."""
    network = trainer.state.network
    weights = network.layers[-1].weights[neuron]
    pair = np.sort(np.argsort(-np.abs(weights))[:2])
    path = trainer.history.get_rows(neuron * len(weights) + pair)[:, 1:]
    # Integer limits keep the axes stable from one step to the next.
    limits = np.floor(path.min(axis=0) - MARGIN), np.ceil(path.max(axis=0) + MARGIN)
    xs, ys = np.linspace(*limits, GRID_SIZE).T

    inputs, logits, _ = forward(network, INPUTS[ROWS])[-1]
    weight_changes = np.stack(np.meshgrid(xs, ys), axis=-1) - weights[pair]
    logits = np.tile(logits, (GRID_SIZE, GRID_SIZE, 1, 1))
    logits[..., neuron] += weight_changes @ inputs[:, pair].T
    targets = TARGETS[IRIS.labels[ROWS]]
    losses = LOSSES[COST].value(softmax(logits), targets, "softmax").mean(axis=-1)
    return {
        "neuron": neuron,
        "sources": pair,
        "xs": xs,
        "ys": ys,
        "losses": losses,
        "color_range": (losses.min(), max(losses.max(), losses.min() + MIN_COLOR_RANGE)),
        "path": path,
    }
