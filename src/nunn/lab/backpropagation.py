"""The Backpropagation tab: one flower's forward and backward pass, and one weight's next update."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from nunn.core import backprop
from nunn.core.activations import ACTIVATIONS
from nunn.data.iris import FEATURES, SPECIES
from nunn.lab import iris_trainer
from nunn.lab.iris_trainer import COST, MEASUREMENTS, TARGETS, TOPOLOGY, IrisTrainer
from nunn.lab.landscape import compute_landscape
from nunn.lab.serialization import Json, check_range

MAX_LEARNING_RATE = 10
Centimetres = Annotated[float, Meta(ge=0, le=10)]

DATASET = {
    "topology": TOPOLOGY,
    "features": FEATURES,
    "names": SPECIES,
    "measurements": MEASUREMENTS,
    "species": iris_trainer.IRIS.labels,
    "minimums": MEASUREMENTS.min(axis=0),
    "maximums": MEASUREMENTS.max(axis=0),
}


class IrisRequest(Struct):
    session: Annotated[str, Meta(max_length=64)]  # Each window has its own network.
    measurements: tuple[Centimetres, Centimetres, Centimetres, Centimetres]
    species: Annotated[int, Meta(ge=0, lt=len(SPECIES))]
    learning_rate: Annotated[float, Meta(ge=0, le=MAX_LEARNING_RATE)]
    step_count: Annotated[int, Meta(ge=0, le=100)]
    layer: Annotated[int, Meta(ge=1, lt=len(TOPOLOGY))]  # With `neuron` and `source`: a weight.
    neuron: int
    source: int
    reset: bool = False
    new_weights: bool = False


def run_steps(trainer: IrisTrainer, request: IrisRequest) -> Json:
    """Reset or train as requested, and describe the resulting state."""
    check_range("neuron", request.neuron, 0, TOPOLOGY[request.layer] - 1)
    check_range("source", request.source, 0, TOPOLOGY[request.layer - 1] - 1)
    if request.reset:
        trainer.reset(trainer.seed + request.new_weights)
    for _ in range(request.step_count):
        trainer.step(request.learning_rate)

    iteration, network, loss, accuracy, gradients = trainer.state
    inputs = iris_trainer.scale_measurements(np.array([request.measurements]))
    values = backprop.forward(network, inputs)
    deltas = backprop.compute_deltas(network, values, TARGETS[[request.species]], COST)
    index, neuron = request.layer - 1, request.neuron
    z, a = values[index].pre_activations[0, neuron], values[index].activations[0, neuron]
    trace = {"layer": request.layer, "neuron": neuron, "source": request.source, "z": z}
    if request.layer == len(network.layers):
        trace["target"] = TARGETS[request.species, neuron]
    else:
        outgoing_weights = network.layers[index + 1].weights[:, neuron]
        trace["outgoing_weights"] = outgoing_weights
        trace["output_gradient"] = deltas[index + 1][0] @ outgoing_weights
        trace["derivative"] = ACTIVATIONS[network.activations[index]].backward(z, a, np.ones(()))
    for name, stage in {
        "weight": network,
        "sample_gradient": backprop.compute_gradients(network, values, deltas),
        "mean_gradient": gradients,
        "next_weight": trainer.compute_next_network(request.learning_rate),
    }.items():
        trace[name] = stage.layers[index].weights[neuron, request.source]
    trace["change"] = -request.learning_rate * trace["mean_gradient"]
    return {
        "iteration": iteration,
        "loss": loss,
        "accuracy": accuracy,
        "gradient_norm": np.linalg.norm(np.concatenate(gradients.parameters, axis=None)),
        "prediction": values[-1].activations.argmax(),
        "activations": [inputs[0], *(layer.activations[0] for layer in values)],
        "deltas": [delta[0] for delta in deltas],
        "weights": [layer.weights for layer in network.layers],
        "biases": [layer.biases for layer in network.layers],
        "gradients": [{"weights": g.weights, "biases": g.biases} for g in gradients.layers],
        "history": trainer.history.get_rows([iris_trainer.LOSS_INDEX]),
        "trace": trace | {"learning_rate": request.learning_rate},
        "landscape": compute_landscape(trainer, request.species),
    }
