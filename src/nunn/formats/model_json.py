"""nuNN's two JSON formats: the online model's, by neuron, and the matrix model's, by layer."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import orjson
from msgspec import Meta, Struct

from nunn.core.activations import ACTIVATIONS, HIDDEN_ACTIVATIONS
from nunn.core.losses import LOSSES
from nunn.core.model import Model
from nunn.core.network import Layer, Network, OptimizerState, check_topology
from nunn.core.optimizers import OPTIMIZERS
from nunn.errors import NunnError
from nunn.formats.model_metadata import MAX_COUNT, build_model, get_metadata, write_metadata
from nunn.formats.model_schema import (
    TRUNCATED,
    Document,
    check_version,
    convert_numbers,
    convert_value,
    create_corruption_error,
)

ONLINE_VERSION, MATRIX_VERSION = 2, 1


class _Header(Struct, kw_only=True, rename="camel"):
    learning_rate: float
    momentum: float
    cost_function: str | None = None


class _Neuron(Struct, rename="camel"):
    weights: Any  # `convert_numbers` validates all of a layer's numbers at once.
    bias: Any
    delta_w: Any


class _OnlineFile(_Header):
    topology: list[int]
    layers: list[list[_Neuron]]
    activations: list[str] | None = None  # Version 1 has only sigmoids.


class _Velocity(Struct):
    """The part of SGD's state that nuNN's `deltaW` does not store."""

    steps: Annotated[int, Meta(ge=0, lt=MAX_COUNT)]
    biases: list[Any]


class _MatrixLayer(Struct, rename={"weights": "W", "biases": "b"}):
    size: int
    activation: str = "none"
    weights: Any = None
    biases: Any = None


class _MatrixFile(_Header):
    layers: list[_MatrixLayer]
    optimizer: str | None = None


def write_document(model: Model, directory: Path | None) -> bytes:
    """Return an indented, readable header, followed by a line per neuron."""
    try:
        metadata = write_metadata(model, directory)
        if resume_state := metadata["resume_state"]:
            metadata["resume_state"] = _serialize_line(resume_state)
        write_layers = _write_online if model.settings.online else _write_matrix
        document = write_layers(model, metadata)
        return orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
    except orjson.JSONEncodeError as error:
        raise NunnError(f"a model file cannot hold these labels ({error}); rename them") from None


def _write_online(model: Model, metadata: Document) -> Document:
    network, state = _make_serializable(model.network), model.optimizer_state
    velocity = network.map_parameters(np.zeros_like)
    if state and state.slots and model.settings.optimizer == "sgd":
        velocity = _make_serializable(state.slots[0])
        biases = [_serialize_line(layer.biases) for layer in velocity.layers]
        metadata["velocity"] = {"steps": state.step_count, "biases": biases}
    return {
        "type": "ann",
        "version": ONLINE_VERSION,
        **_write_header(model),
        "topology": _serialize_line(network.topology),
        "activations": _serialize_line(network.activations),
        "nunn": metadata,
        "inputs": _serialize_line(np.zeros(network.topology[0])),
        "layers": [
            [
                _serialize_line({"bias": bias, "weights": row, "deltaW": delta})
                for bias, row, delta in zip(layer.biases, layer.weights, v.weights, strict=True)
            ]
            for layer, v in zip(network.layers, velocity.layers, strict=True)
        ],
    }


def _write_matrix(model: Model, metadata: Document) -> Document:
    layers = [
        {
            "size": len(layer.biases),
            "activation": layer.activation,
            "W": [_serialize_line(row) for row in layer.weights],
            "b": _serialize_line(layer.biases),
        }
        for layer in _make_serializable(model.network).layers
    ]
    return {
        "model_type": "mlp_matrix",
        "version": MATRIX_VERSION,
        **_write_header(model),
        "optimizer": model.settings.optimizer,
        "nunn": metadata,
        "layers": [{"size": model.network.topology[0], "activation": "none"}, *layers],
    }


def _write_header(model: Model) -> Document:
    settings = model.settings
    return {
        "learningRate": settings.learning_rate,
        "momentum": settings.momentum,
        "costFunction": settings.cost,
    }


def _make_serializable(network: Network) -> Network:
    """orjson needs contiguous rows, and it would write NaN as null."""
    if not all(np.isfinite(array).all() for array in network.parameters):
        raise NunnError("the weights contain NaN or infinity; train with a lower `learning_rate`")
    return network.map_parameters(np.ascontiguousarray)


def _serialize_line(value: Any) -> orjson.Fragment:
    return orjson.Fragment(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY))


def parse_document(text: str) -> Document:
    try:
        document: Document = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "memory" in error.msg:  # orjson reports a failed allocation as invalid JSON.
            raise MemoryError(error.msg) from None
        cause = f"invalid JSON at line {error.lineno:,}, column {error.colno:,} ({error.msg})"
        if not text[error.pos :].strip() or "end of data" in error.msg:
            cause = TRUNCATED
        elif re.match(r"-?(nan|inf)", text[error.pos : error.pos + 4], re.IGNORECASE):
            cause = f"line {error.lineno:,} contains NaN or infinity"
        raise create_corruption_error(cause) from None
    return document


def read_model(document: Document, directory: Path | None) -> Model:
    metadata, is_online = get_metadata(document), document.get("model_type") != "mlp_matrix"
    if is_online and document.get("type") != "ann":
        raise NunnError("this JSON is not a model; choose a file saved by nunn or nuNN")
    version = convert_value(document.get("version", 1), int, "version")
    check_version(version, ONLINE_VERSION if is_online else MATRIX_VERSION)
    precision = metadata.get("precision") if metadata else "float64"
    dtype = np.dtype(convert_value(precision, Literal["float32", "float64"], "nunn.precision"))
    file = convert_value(document, _OnlineFile if is_online else _MatrixFile)
    if not math.isfinite(file.learning_rate + file.momentum):
        raise create_corruption_error("learningRate or momentum is NaN or infinite")
    header = {"online": is_online, "learning_rate": file.learning_rate, "momentum": file.momentum}
    if file.cost_function is not None:
        header["cost"] = _check_choice(file.cost_function, "cost function", LOSSES)
    if is_online:
        network, state = _read_online(file, metadata, dtype)
    else:
        network, state = _read_matrix(file, dtype), None
        if file.optimizer is not None:
            header["optimizer"] = _check_choice(file.optimizer, "optimizer", OPTIMIZERS)
    model = build_model(network, header, metadata, directory)
    return replace(model, optimizer_state=state if model.settings.optimizer == "sgd" else None)


def _read_online(
    file: _OnlineFile, metadata: Document, dtype: np.dtype
) -> tuple[Network, OptimizerState | None]:
    topology, activations = file.topology, file.activations
    if activations is None:
        activations = [] if metadata else ["sigmoid"] * (len(topology) - 1)
    velocity = convert_value(metadata.get("velocity"), _Velocity | None, "nunn.velocity")
    # nuNN adds deltaW to the weights, as SGD adds its velocity, but saves none for the biases.
    bias_deltas = velocity.biases if velocity else [[0] * len(layer) for layer in file.layers]
    weights, biases, deltas = (
        [[getattr(neuron, key) for neuron in layer] for layer in file.layers]
        for key in _Neuron.__struct_fields__
    )
    network = _build_network(topology, activations, dtype, weights=weights, bias=biases)
    if metadata and not velocity:
        return network, None
    slot = _build_network(topology, activations, dtype, deltaW=deltas, velocity=bias_deltas)
    return network, OptimizerState((slot,), velocity.steps if velocity else 0)


def _read_matrix(file: _MatrixFile, dtype: np.dtype) -> Network:
    topology, layers = [layer.size for layer in file.layers], file.layers[1:]
    weights, biases = [layer.weights for layer in layers], [layer.biases for layer in layers]
    activations = [layer.activation for layer in layers]
    return _build_network(topology, activations, dtype, W=weights, b=biases)


def _build_network(
    topology: list[int], activations: list[str], dtype: np.dtype, **parameters: list[Any]
) -> Network:
    """`parameters` has each layer's weights and then each layer's biases, by key in the file."""
    check_topology(topology)
    for key, values in {"activations": activations, **parameters}.items():
        if len(values) != len(topology) - 1:
            cause = f'"{key}" should cover {len(topology) - 1} layers, not {len(values)}'
            raise create_corruption_error(cause)
    for name in activations[:-1]:
        _check_choice(name, "hidden activation", HIDDEN_ACTIVATIONS)
    _check_choice(activations[-1], "activation", ACTIVATIONS)
    layers = []
    for index, (input_count, size) in enumerate(pairwise(topology)):
        shapes = ((size, input_count), (size,))
        weights, biases = (
            convert_numbers(values[index], shape, f'the "{key}" values of layer {index + 1}', dtype)
            for (key, values), shape in zip(parameters.items(), shapes, strict=True)
        )
        layers.append(Layer(weights, biases, activations[index]))
    return Network(tuple(layers))


def _check_choice(name: str, description: str, choices: Collection[str]) -> str:
    if name not in choices:
        raise NunnError(f"unknown {description} {name[:40]!r}; expected {', '.join(choices)}")
    return name
