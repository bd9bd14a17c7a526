"""Exports a model as an ONNX graph: its preprocessing, then a Gemm and an activation per layer."""

import json
import re
from typing import Any

import numpy as np

from nunn import __version__
from nunn.core.activations import ACTIVATIONS
from nunn.core.arrays import Array
from nunn.core.columns import clip_smoothly, ramp
from nunn.core.model import Model
from nunn.core.preprocessing import Preprocessor
from nunn.core.tasks import Regression
from nunn.core.tracing import Expression, create_variable, render_expression
from nunn.extras import import_optional

# Old enough for every runtime in use, and sufficient for an MLP.
OPSETS, IR_VERSION = {"": 13, "ai.onnx.ml": 2}, 7

# Any other traced operator has the same name in ONNX, capitalised.
OPERATOR_NAMES = {
    "subtract": "Sub", "multiply": "Mul", "divide": "Div", "negative": "Neg", "absolute": "Abs",
    "maximum": "Max", "minimum": "Min", "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual",
}  # fmt: skip


class GraphBuilder:
    def __init__(self) -> None:
        self.onnx = import_optional("onnx")
        self.inputs: list[Any] = []
        self.nodes: list[Any] = []
        self.initializers: list[Any] = []

    def add_input(self, name: str, width: int, element_type: str = "FLOAT") -> str:
        self.inputs.append(self.describe_tensor(name, width, element_type))
        return name

    def describe_tensor(self, name: str, width: int, element_type: str = "FLOAT") -> Any:
        onnx_type = getattr(self.onnx.TensorProto, element_type)
        return self.onnx.helper.make_tensor_value_info(name, onnx_type, ["N", width])

    def add_constant(self, value: Any, dtype: Any = np.float32, name: str = "") -> str:
        name = name or f"nunn/constant{len(self.initializers)}"
        self.initializers.append(self.onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def add_node(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"nunn/{operator.lower()}{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def add_expression(self, expression: Expression) -> str:
        """Render a traced formula, whose variables are named after tensors of the graph."""
        return render_expression(expression, self._render_node, {})

    def _render_node(self, node: Expression, operands: list[str]) -> str:
        match node.operator:
            case "variable":
                return str(node.value)
            case "constant":
                return self.add_constant(node.value)
            case "not_equal":
                return self.add_node("Not", self.add_node("Equal", *operands))
            case "row_sum":
                return self.add_node("ReduceSum", *operands, self.add_constant([1], np.int64))
            case "row_max":
                return self.add_node("ReduceMax", *operands, axes=[1])
        return self.add_node(OPERATOR_NAMES.get(node.operator, node.operator.title()), *operands)


def export_onnx(model: Model) -> bytes:
    """The graph maps "input", N x features, to "output", N x outputs.

    A table with text or dates has an N x 1 input for each column in place of "input".
    """
    graph, preprocessor = GraphBuilder(), model.preprocessor
    # The graph takes pixels that are divided by 255, as is usual for ONNX, and other inputs raw.
    is_prescaled = preprocessor.input_scale == 1 / 255
    if preprocessor.columns:
        tensor = _add_table_encoder(graph, preprocessor)
    else:
        tensor = graph.add_input("input", preprocessor.feature_count)
    if preprocessor.input_scale != 1 and not is_prescaled:
        tensor = graph.add_node("Mul", tensor, graph.add_constant(preprocessor.input_scale))
    for number, layer in enumerate(model.network.layers, 1):
        weights = graph.add_constant(layer.weights, name=f"weights{number}")
        biases = graph.add_constant(layer.biases, name=f"biases{number}")
        tensor = graph.add_node("Gemm", tensor, weights, biases, transB=1)
        activation = ACTIVATIONS[layer.activation]
        if activation.onnx_operator:
            tensor = graph.add_node(activation.onnx_operator, tensor)
        else:
            tensor = graph.add_expression(activation.forward(create_variable(tensor)))  # type: ignore[arg-type]
    if isinstance(model.task, Regression):
        tensor = graph.add_node("Mul", tensor, graph.add_constant(model.task.scales))
        tensor = graph.add_node("Add", tensor, graph.add_constant(model.task.offsets))
    graph.add_node("Identity", tensor, name="output")

    helper, output = graph.onnx.helper, graph.describe_tensor("output", model.task.output_count)
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "network", graph.inputs, [output], graph.initializers),
        producer_name="nunn",
        producer_version=__version__,
        opset_imports=[
            helper.make_opsetid(domain, OPSETS[domain])
            for domain in sorted({n.domain for n in graph.nodes})
        ],
        ir_version=IR_VERSION,
    )
    metadata = {
        "task": model.task.kind,
        "feature_names": preprocessor.feature_names,
        "labels": model.task.labels,
        "names": model.task.display_names,
        "input_shape": preprocessor.input_shape,
        "input_scale": preprocessor.input_scale if is_prescaled else 1.0,
    }
    helper.set_model_props(exported, {key: json.dumps(value) for key, value in metadata.items()})
    return bytes(exported.SerializeToString())


def _add_table_encoder(graph: GraphBuilder, preprocessor: Preprocessor) -> str:
    """Add the equivalent of `TableEncoder.transform`. As there, centring is in float64."""
    encoder, types, node = preprocessor.table_encoder, graph.onnx.TensorProto, graph.add_node

    def gather_columns(tensor: str, columns: Array) -> str:
        return node("Gather", tensor, graph.add_constant(columns, np.int64), axis=1)

    def cast_to_float(tensor: str) -> str:
        return node("Cast", tensor, to=types.FLOAT)

    def replace_nan_with_zero(tensor: str) -> str:
        return node("Where", node("IsNaN", tensor), graph.add_constant(0), tensor)

    raw = _add_table_inputs(graph, preprocessor)
    centered = node("Sub", raw, graph.add_constant(encoder.centers, float))
    z = replace_nan_with_zero(
        cast_to_float(node("Div", centered, graph.add_constant(encoder.scales, float)))
    )
    parts = []
    if len(encoder.value_columns):
        values = create_variable(gather_columns(z, encoder.value_columns))
        limit = encoder.clip_limit
        parts.append(graph.add_expression(clip_smoothly(values, limit) if limit else values))
    if len(encoder.bin_columns):
        constants = map(graph.add_constant, (encoder.bin_centers, encoder.bin_slopes))
        operands = map(create_variable, (gather_columns(z, encoder.bin_columns), *constants))
        parts.append(graph.add_expression(ramp(*operands)))
    if len(encoder.category_columns):
        codes = cast_to_float(gather_columns(raw, encoder.category_columns))
        parts.append(
            cast_to_float(node("Equal", codes, graph.add_constant(encoder.category_codes)))
        )
    if len(encoder.flag_columns):
        parts.append(
            cast_to_float(node("IsNaN", cast_to_float(gather_columns(raw, encoder.flag_columns))))
        )
    if len(encoder.wave_columns):
        frequencies = graph.add_constant(2 * np.pi / encoder.wave_periods, float)
        angles = node("Mul", gather_columns(raw, encoder.wave_columns), frequencies)
        angles = node("Add", angles, graph.add_constant(encoder.wave_phases, float))
        parts.append(replace_nan_with_zero(cast_to_float(node("Sin", angles))))
    return node("Concat", *parts, axis=1)


def _add_table_inputs(graph: GraphBuilder, preprocessor: Preprocessor) -> str:
    """Return the float64 tensor of `convert_column`'s numbers. An empty string is missing."""
    encoders, double = preprocessor.columns, graph.onnx.TensorProto.DOUBLE
    if all(encoder.kind == "number" for encoder in encoders):
        return graph.add_node("Cast", graph.add_input("input", len(encoders)), to=double)
    names = preprocessor.feature_names or [f"column{n + 1}" for n in range(len(encoders))]
    columns = []
    for name, encoder in zip(names, encoders, strict=True):
        # A column may be named like one of the graph's own tensors.
        name = (
            f"input/{name}" if re.fullmatch(r"|output|(weights|biases)\d+|nunn/.*", name) else name
        )
        tensor = graph.add_input(name, 1, "STRING" if encoder.kind == "category" else "DOUBLE")
        if encoder.kind == "category":
            codes = {"": np.nan} | {text: float(i) for i, text in enumerate(encoder.categories)}
            tensor = graph.add_node(
                "LabelEncoder",
                tensor,
                domain="ai.onnx.ml",
                keys_strings=list(codes),
                values_floats=list(codes.values()),
                default_float=-1.0,
            )
        columns.append(graph.add_node("Cast", tensor, to=double))
    return graph.add_node("Concat", *columns, axis=1)
