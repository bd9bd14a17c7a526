"""The one evaluation: from raw samples and a model to encoded arrays, outputs and scores."""

import numpy as np

from nunn.backends.protocol import EncodedSamples, evaluate_predictor
from nunn.backends.registry import create_predictor
from nunn.core.arrays import Array
from nunn.core.dataset import Samples
from nunn.core.metrics import MetricSpec, Scores
from nunn.core.model import Model


def encode_samples(model: Model, samples: Samples) -> EncodedSamples:
    """Apply the model's preprocessor and task. Raise if the samples do not fit the model."""
    samples.require_labels()
    return EncodedSamples(model.preprocessor.transform_samples(samples), model.task.encode(samples))


def compute_outputs(model: Model, samples: Samples) -> Array:
    predict = create_predictor(model.network, model.settings)
    return predict(model.preprocessor.transform_samples(samples))


def evaluate_model(model: Model, samples: Samples) -> Scores:
    return evaluate_encoded(model, encode_samples(model, samples))


def evaluate_encoded(model: Model, samples: EncodedSamples) -> Scores:
    network, cost, task = model.network, model.settings.cost, model.task
    spec = MetricSpec(network.activations[-1], cost, task.kind == "regression")
    predict = create_predictor(network, model.settings)
    sums = evaluate_predictor(predict, samples, spec, task.output_count)
    return task.compute_scores(sums, cost, compute_target_variance(model, samples.targets))


def compute_target_variance(model: Model, targets: Array) -> Array:
    """Return the baseline of R², which only a regression needs."""
    return targets.var(axis=0, dtype=float) if model.task.kind == "regression" else np.zeros(0)
