"""Renders the traced formulas of `nunn.core` as C, for the kernels."""

from typing import Any

import numpy as np

from nunn.core import random
from nunn.core.activations import ACTIVATIONS
from nunn.core.losses import LOSSES
from nunn.core.metrics import MetricSpec
from nunn.core.optimizers import BIAS_OVERRIDES, OPTIMIZERS, StepParameters
from nunn.core.tracing import Expression, create_variable, find_reductions, render_expression

_INFIX_OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "less_equal": "<=",
    "greater": ">", "greater_equal": ">=", "equal": "==", "not_equal": "!=", "bitwise_and": "&",
    "bitwise_xor": "^", "right_shift": ">>",
}  # fmt: skip
TEMPLATES = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in _INFIX_OPERATORS.items()},
    **{name: f"{name}({{0}})" for name in ("exp", "log", "tanh", "sqrt")},
    "negative": "-{0}",
    "absolute": "fabs({0})",
    "where": "{0} != 0 ? {1} : {2}",
    # Unlike fmax and fmin, these propagate NaN, so that divergence is detected.
    "maximum": "{0} > {1} || isnan({0}) ? {0} : {1}",
    "minimum": "{0} < {1} || isnan({0}) ? {0} : {1}",
}


def render_macros(**macros: int | float) -> str:
    return "".join(
        f"#define {name} {f'{value!r}f' if isinstance(value, float) else int(value)}\n"
        for name, value in macros.items()
    )


def render_function(name: str, function: Any, parameters: str, is_integer: bool = False) -> str:
    """Trace an elementwise `function` of the space-separated `parameters`."""
    kind, names = "uint" if is_integer else "float", parameters.split()
    result = function(*(create_variable(parameter, is_integer) for parameter in names))
    signature = ", ".join(f"{kind} {parameter}" for parameter in names)
    return f"INLINE {kind} {name}({signature}) {{ {_render_statements({'return': result})} }}\n"


def render_random() -> str:
    return render_function(
        "hash_counter", random.hash_counter, "key_0 key_1 row column", is_integer=True
    ) + render_function("sum_bytes", random.sum_bytes, "bits", is_integer=True)


def render_activation(name: str) -> str:
    """Define `activate(z)` and `backpropagate(z, gradient)`, which recomputes the activation."""
    forward, backward = ACTIVATIONS[name][:2]
    return render_function("activate", forward, "z") + render_function(
        "backpropagate", lambda z, gradient: backward(z, forward(z), gradient), "z gradient"
    )


def render_optimizer(name: str) -> str:
    """Define `apply_rule`, whose `state` is a parameter followed by its slots."""
    rule, slot_count, _ = OPTIMIZERS[name]
    weight, *slots = (create_variable(f"state[{index}]") for index in range(1 + slot_count))
    step = StepParameters(*(create_variable(f"step.{field}") for field in StepParameters._fields))
    weight, new_slots = rule(weight, create_variable("gradient"), tuple(slots), step)
    results = {f"state[{index}] =": value for index, value in enumerate((weight, *new_slots))}
    overrides = " ".join(f"step.{field} = {value};" for field, value in BIAS_OVERRIDES.items())
    return f"""#define STATE_SIZE {1 + slot_count}
        typedef struct {{ float {", ".join(StepParameters._fields)}; }} StepParameters;
        INLINE void apply_rule(float *state, float gradient, StepParameters step, bool is_bias)
        {{ if (is_bias) {{ {overrides} }} {_render_statements(results)} }}\n"""


def render_output(activation: str, cost: str | None) -> str:
    """Define OUTPUT_FORMULAS: a loop over the row for each reduction, then one for the results."""
    z = create_variable("PRE_ACTIVATION")
    results = {"OUTPUT =": (a := ACTIVATIONS[activation].forward(z))}
    if cost:
        delta = LOSSES[cost].delta(z, a, create_variable("TARGET"), activation)
        results["DELTA ="] = delta * create_variable("sample_weight")
    loops: list[str] = []
    reduced: dict[int, str] = {}
    for index, node in enumerate(find_reductions(results.values())):  # type: ignore[arg-type]
        name, is_sum = f"reduced_{index}", node.operator == "row_sum"
        running = Expression("add" if is_sum else "maximum", create_variable(name), *node.operands)
        loops += [
            f"float {name} = {'0' if is_sum else '-INFINITY'};",
            f"FOR_EACH_COLUMN {{ {_render_statements({f'{name} =': running}, reduced)} }}",
            f"{name} = REDUCE({name}, {is_sum:d});",
        ]
        reduced[id(node)] = name
    loops.append(f"FOR_EACH_COLUMN {{ {_render_statements(results, reduced)} }}")
    return f"#define OUTPUT_FORMULAS {' '.join(loops)}\n"


def render_losses(spec: MetricSpec) -> str:
    """Define `add_losses`, which adds one output's term to each of `spec.loss_names`."""
    arguments = create_variable("a"), create_variable("target"), spec.output_activation
    results = {
        f"losses[{index}] +=": LOSSES[name].terms(*arguments)
        for index, name in enumerate(spec.loss_names)
    }
    return f"""#define LOSS_COUNT {len(results)}
        INLINE void add_losses(float *losses, float a, float target)
        {{ {_render_statements(results)} }}\n"""


def _render_statements(results: dict[str, Any], reduced: dict[int, str] | None = None) -> str:
    """Evaluate all `results` into temporaries, then pass each to the statement that is its key."""
    statements: list[str] = []

    def render_node(node: Expression, operands: list[str]) -> str:
        if node.operator == "constant":
            if node.is_integer:
                return f"{node.value}u"
            # Without the suffix, a literal is a double, which GPUs lack or compute slowly.
            value = float(np.float32(node.value))
            return f"({value!r}f)".replace("inff", "INFINITY").replace("nanf", "NAN")
        text = node.value if not operands else TEMPLATES[node.operator].format(*operands)
        name = f"t{len(statements)}"
        statements.append(f"const {'uint' if node.is_integer else 'float'} {name} = {text};")
        return name

    cache = dict(reduced or {})
    stores = [f"{key} {render_expression(results[key], render_node, cache)};" for key in results]
    return " ".join(statements + stores)
