"""Converts between a model and a PyTorch `nn.Sequential`."""

from typing import Any

import numpy as np

from nunn.core.activations import ACTIVATIONS, NEGATIVE_SLOPE
from nunn.core.arrays import Array
from nunn.core.model import Model
from nunn.core.network import Layer, Network
from nunn.core.preprocessing import Preprocessor
from nunn.core.tasks import Regression
from nunn.errors import NunnError
from nunn.estimators.inputs import convert_inputs
from nunn.extras import import_optional

torch: Any = import_optional("torch")
nn = torch.nn


class Exp(nn.Module):  # type: ignore[name-defined]
    def forward(self, z: Any) -> Any:
        return z.exp()


class TableEncoding(nn.Module):  # type: ignore[name-defined]
    """Encodes a tensor or a data frame with NumPy, so no gradient reaches the raw inputs."""

    def __init__(self, preprocessor: Preprocessor) -> None:
        super().__init__()
        self.preprocessor = preprocessor

    def forward(self, X: Any) -> Any:
        is_tensor = isinstance(X, torch.Tensor)
        inputs, _ = convert_inputs(X.numpy(force=True) if is_tensor else X, self.preprocessor)
        return torch.tensor(inputs, device=X.device if is_tensor else None)


# Each activation's module, and the attributes that make it the same function.
MODULES: dict[str, tuple[Any, dict[str, Any]]] = {
    "sigmoid": (nn.Sigmoid, {}),
    "tanh": (nn.Tanh, {}),
    "relu": (nn.ReLU, {}),
    "leaky_relu": (nn.LeakyReLU, {"negative_slope": NEGATIVE_SLOPE}),
    "gelu": (nn.GELU, {"approximate": "none"}),
    "silu": (nn.SiLU, {}),
    "softmax": (nn.Softmax, {"dim": -1}),
    "exp": (Exp, {}),
}
IGNORED_MODULES = (nn.Dropout, nn.Flatten, nn.Identity)  # Identities on rows, in eval mode.


def export_sequential(model: Model) -> Any:
    """Affine scaling of the inputs and the targets is folded into the first and last layers."""
    preprocessor, task, layers = model.preprocessor, model.task, list(model.network.layers)
    modules = [nn.Flatten()] if len(preprocessor.input_shape) > 1 else []
    if scaling := _get_input_scaling(preprocessor):
        (centers, factors), first = scaling, layers[0]
        weights = first.weights * factors
        layers[0] = Layer(weights, first.biases - weights @ centers, first.activation)
    else:
        modules.append(TableEncoding(preprocessor))
    if isinstance(task, Regression):
        last, scales, offsets = layers[-1], np.array(task.scales), np.array(task.offsets)
        if last.activation == "linear":
            layers[-1] = Layer(
                last.weights * scales[:, None], last.biases * scales + offsets, "linear"
            )
        elif offsets.any() or (scales != 1).any():
            layers.append(Layer(np.diag(scales), offsets, "linear"))
    for layer in layers:
        # skip_init leaves PyTorch's global random state unchanged.
        linear = nn.utils.skip_init(nn.Linear, *layer.weights.shape[::-1])
        parameters = {"weight": layer.weights, "bias": layer.biases}
        linear.load_state_dict({name: torch.tensor(array) for name, array in parameters.items()})
        modules.append(linear)
        if layer.activation != "linear":
            module_class, attributes = MODULES[layer.activation]
            modules.append(module_class(**attributes))
    return nn.Sequential(*modules).eval()


def read_sequential(sequential: Any) -> Network:
    if not isinstance(sequential, nn.Sequential):
        raise NunnError(f"expected an nn.Sequential, not {type(sequential).__name__}")
    layers: list[Layer] = []
    for module in _flatten_modules(sequential):
        if isinstance(module, nn.Linear):
            weights = module.weight.float().numpy(force=True)
            has_bias = module.bias is not None
            biases = module.bias.float().numpy(force=True) if has_bias else np.zeros(len(weights))
            layers.append(Layer(weights, biases, "linear"))
        elif (name := _find_activation(module)) and layers and layers[-1].activation == "linear":
            layers[-1] = Layer(layers[-1].weights, layers[-1].biases, name)
        elif not isinstance(module, IGNORED_MODULES):
            raise NunnError(
                f"cannot convert {module}; use nn.Linear layers, each followed by at most one of "
                f"{', '.join(cls.__name__ for cls, _ in MODULES.values() if cls is not Exp)}, with "
                "default arguments"
            )
    hidden_names = {layer.activation for layer in layers[:-1]}
    is_elementwise = not any(ACTIVATIONS[name].is_output_only for name in hidden_names)
    if not layers or len(hidden_names) > 1 or not is_elementwise:
        raise NunnError(
            "the nn.Sequential needs an nn.Linear, and one elementwise activation for all hidden "
            f"layers; it has {len(layers)} layer(s), and hidden activations {sorted(hidden_names)}"
        )
    return Network(tuple(layers))


def _get_input_scaling(preprocessor: Preprocessor) -> tuple[Array, Array] | None:
    """Return (centers, factors) if the network's inputs are (X - centers) * factors."""
    count = preprocessor.feature_count
    if not preprocessor.columns:
        factor = 1 if preprocessor.takes_pixels else preprocessor.input_scale
        return np.zeros(count), np.full(count, float(factor))
    encoder = preprocessor.table_encoder
    are_numbers = all(column.kind == "number" for column in preprocessor.columns)
    is_affine = are_numbers and encoder.output_count == count and not preprocessor.clip_limit
    # Folding a large offset into the biases would cancel most of float32's digits.
    is_accurate = (np.abs(encoder.centers) < 100 * encoder.scales).all()
    return (encoder.centers, 1 / encoder.scales) if is_affine and is_accurate else None


def _flatten_modules(module: Any) -> list[Any]:
    if not isinstance(module, nn.Sequential):
        return [module]
    return [leaf for child in module for leaf in _flatten_modules(child)]


def _find_activation(module: Any) -> str | None:
    if isinstance(module, nn.Softmax) and module.dim in (1, None):
        return "softmax"
    for name, (module_class, attributes) in MODULES.items():
        if type(module) is module_class and attributes.items() <= vars(module).items():
            return name
    return None
