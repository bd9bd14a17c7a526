"""The Inspect tab: one neuron's weights, and its response to the input and to the samples."""

import numpy as np
from msgspec import Struct

from nunn.core.arrays import Array, to_float_inputs
from nunn.core.network import Network
from nunn.lab.active_model import ActiveModel, normalize_activations
from nunn.lab.attribution import compute_mean_gradient
from nunn.lab.serialization import EncodedImage, Json, check_range, encode_image

PAGE_SIZE = 1024  # The maximum number of neurons in the grid.
TOP_SAMPLE_COUNT = 10
MIN_FIRING_ACTIVATION = 0.01
HISTOGRAM_BIN_COUNT = 31
MIN_COLOR_LIMIT = 1e-5  # So that negligible values do not get saturated colors.


class InspectRequest(Struct):
    input: EncodedImage
    layer: int  # From 1.
    neuron: int | None = None  # None selects the layer's most active neuron.
    dimmed: bool = False


def inspect_neuron(active: ActiveModel, request: InspectRequest) -> Json:
    network, image, index = active.model.network, request.input.decode(), request.layer - 1
    check_range("layer", request.layer, 1, len(network.layers))
    layer = network.layers[index]
    values = active.forward(np.stack([image, np.zeros_like(image)]))[index]
    pre_activations, (activations, blank_activations) = (
        values.pre_activations[0],
        values.activations,
    )
    neuron = int(activations.argmax()) if request.neuron is None else request.neuron
    check_range("neuron", neuron, 0, len(activations) - 1)

    responses = active.sample_activations[index][:, neuron]
    top_rows = np.argsort(-responses, kind="stable")[:TOP_SAMPLE_COUNT]
    is_firing = (responses >= MIN_FIRING_ACTIVATION) & (responses > responses.min())
    inputs = to_float_inputs(image.ravel())
    gradient = compute_mean_gradient(Network(network.layers[: index + 1]), neuron, inputs)
    pattern = (gradient if index else layer.weights[neuron]).reshape(image.shape)
    attribution = (gradient * inputs).reshape(image.shape)
    start = neuron - neuron % PAGE_SIZE
    levels = normalize_activations(activations)[start : start + PAGE_SIZE]
    return {
        "layer": request.layer,
        "neuron": neuron,
        "grid": {"start": start, "levels": levels.astype(float).round(3)},
        "pre_activation": pre_activations[neuron],
        "activation": activations[neuron],
        "rank": np.count_nonzero(activations > activations[neuron]) + 1,
        "bias": layer.biases[neuron],
        "weights": _compute_statistics(layer.weights[neuron].astype(float)),
        "pattern": _encode_signed(pattern * active.pixel_std if request.dimmed else pattern),
        "attribution": _encode_signed(attribution),
        "attribution_sum": attribution.sum(),
        "blank_activation": blank_activations[neuron],
        "sample_count": len(responses),
        "class_means": _compute_class_means(active, responses),
        "top_samples": [
            {"image": encode_image(active.images[row]), "activation": responses[row]}
            for row in top_rows[is_firing[top_rows]]
        ],
    }


def _encode_signed(values: Array) -> Json:
    """Map 0 to mid-grey. Clip at the 99th percentile, so that outliers do not set the scale."""
    magnitudes = np.abs(values[values != 0])
    limit = np.percentile(magnitudes, 99) if len(magnitudes) else 1
    return encode_image(0.5 + values / max(limit, MIN_COLOR_LIMIT) / 2)


def _compute_statistics(weights: Array) -> Json:
    limit = np.abs(weights).max() or 1
    return {
        "count": len(weights),
        "min": weights.min(),
        "max": weights.max(),
        "mean": weights.mean(),
        "std": weights.std(),
        "norm": np.linalg.norm(weights),
        "positive_fraction": np.mean(weights > 0),
        "limit": limit,
        "histogram": np.histogram(weights, HISTOGRAM_BIN_COUNT, (-limit, limit))[0],
    }


def _compute_class_means(active: ActiveModel, responses: Array) -> list[Json]:
    means = np.array([responses[rows].mean() for rows in active.rows_by_class.values()])
    columns = zip(active.rows_by_class, means, normalize_activations(means), strict=True)
    return [{"name": name, "value": mean, "level": level} for name, mean, level in columns]
