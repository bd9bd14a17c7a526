"""Seeded random training runs that together use every feature of the back end protocol."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from nunn.backends.protocol import EncodedSamples, EpochPlan, TrainingSpec
from nunn.core.activations import HIDDEN_ACTIVATIONS
from nunn.core.augmentation import draw_distortions
from nunn.core.losses import LOSSES
from nunn.core.network import Layer, Network
from nunn.core.optimizers import OPTIMIZERS, build_step_parameters
from nunn.core.random import draw_key
from nunn.core.settings import Settings


def create_random_network(topology, activations, rng):
    layers = []
    for (input_count, neuron_count), activation in zip(
        pairwise(topology), activations, strict=True
    ):
        weights = rng.normal(
            0, (2 / (input_count + neuron_count)) ** 0.5, (neuron_count, input_count)
        )
        biases = rng.normal(0, 0.1, neuron_count)
        layers.append(Layer(np.float32(weights), np.float32(biases), activation))
    return Network(tuple(layers))


def create_random_run(seed):
    """Return a `TrainingSpec` and the plans of two epochs."""
    rng = np.random.default_rng(seed)

    def choose(*choices):
        return choices[rng.integers(len(choices))]

    epoch_size, shape = choose(9, 70, 150), choose((1, 3), (5, 7), (16, 16), (19, 33), (36, 31))
    optimizer, cost = choose("sgd", *OPTIMIZERS), choose(*LOSSES)
    output_activation = choose(*LOSSES[cost].output_activations)
    settings = Settings(
        hidden_layers=[choose(1, 7, 16, 50, 100, 177, 530) for _ in range(choose(0, 1, 1, 2, 3))],
        activation=choose("relu", *HIDDEN_ACTIVATIONS),
        output_activation=output_activation,
        cost=cost,
        optimizer=optimizer,
        learning_rate=0.0002 if optimizer == "adam" else 0.002,
        momentum=choose(0, 0.5, 0.9),
        batch=choose(1 if epoch_size < 100 else 13, 4 if epoch_size < 100 else 65, 32, 0),
        weight_decay=choose(0, 0, 0.5),
        dropout=choose(0, 0, 0.3),
        label_smoothing=choose(0, 0.1),
        augment=choose(0, 0, 1),
    )
    if settings.augment and "relu" in settings.activation:
        # A distorted pixel may round the other way, which a kink would amplify.
        settings = replace(settings, activation="tanh")
    size = (epoch_size + 11, shape[0] * shape[1])  # Some rows are not in the epoch.
    inputs = np.uint8(rng.integers(256, size=size) * (rng.random(size) < choose(0.03, 0.3, 1)))
    if not settings.augment and choose(True, False):
        inputs = np.float32(inputs * rng.normal(0, 0.005, size))
    target_kind = choose("classes", "classes", "multi_label", "regression")
    output_count = choose(2, 10, 47, 130) if target_kind == "classes" else choose(1, 3, 20, 130)
    if target_kind == "classes":
        targets = rng.integers(output_count, size=len(inputs), dtype=np.int32)
    else:
        targets = rng.random((len(inputs), output_count), np.float32)
        targets = targets.round() if target_kind == "multi_label" else targets
    spec = TrainingSpec(
        create_random_network(
            (size[1], *settings.hidden_layers, output_count), settings.activations, rng
        ),
        slots=(),
        train=EncodedSamples(inputs, targets),
        epoch_size=epoch_size,
        settings=settings,
        evaluation_sets={
            "validation": EncodedSamples(inputs[3:4], targets[3:4]),
            "test": EncodedSamples(inputs[5:], targets[5:]),
        },
        image_shape=shape if settings.augment else None,
        has_sample_weights=choose(False, False, True),
        records_training_metrics=True,
        is_regression=target_kind == "regression",
    )
    l2_penalty = choose(0, 0, 0, 0.3)
    return spec, [create_random_plan(spec, epoch, rng, l2_penalty) for epoch in range(2)]


def create_random_plan(spec, epoch, rng, l2_penalty=0):
    settings, size = spec.settings, spec.epoch_size
    batch_count = -(-size // spec.batch_size)
    steps = build_step_parameters(
        settings.learning_rate * rng.uniform(0.5, 1, batch_count),
        epoch * batch_count,
        momentum=settings.momentum,
        weight_decay=settings.weight_decay,
        l2_penalty=l2_penalty,
    )
    return EpochPlan(
        np.int32(rng.permutation(len(spec.train.inputs))[:size]),
        steps,
        tuple(draw_key(rng) for _ in settings.hidden_layers) if settings.dropout else (),
        spec.image_shape and draw_distortions(size, spec.image_shape, settings.augment, rng),
        2 * rng.random(size, np.float32) if spec.has_sample_weights else None,
    )
