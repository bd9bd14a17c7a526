"""Train multilayer perceptrons fast on a CPU, and look inside them."""

TYPE_CHECKING = False  # Importing `typing` would delay the commands' Ctrl-C handler.
if TYPE_CHECKING:
    from typing import Any

    from nunn.data import load_dataset, read_csv, read_idx, read_npz
    from nunn.data.iris import load_iris
    from nunn.errors import DivergedError, NunnError, SettingsError
    from nunn.estimators import History, MatrixMlp, Mlp, NeuralNetwork, load
    from nunn.training.callbacks import Callback

__version__ = "0.2.0"
__all__ = [
    "Callback",
    "DivergedError",
    "History",
    "MatrixMlp",
    "Mlp",
    "NeuralNetwork",
    "NunnError",
    "SettingsError",
    "load",
    "load_dataset",
    "load_iris",
    "read_csv",
    "read_idx",
    "read_npz",
]

# Every command imports this package, so each name is imported only when it is first used.
_NAMES_BY_MODULE = {
    "nunn.data": ("load_dataset", "read_csv", "read_idx", "read_npz"),
    "nunn.data.iris": ("load_iris",),
    "nunn.errors": ("DivergedError", "NunnError", "SettingsError"),
    "nunn.estimators": ("History", "MatrixMlp", "Mlp", "NeuralNetwork", "load"),
    "nunn.training.callbacks": ("Callback",),
}


def __getattr__(name: str) -> "Any":
    from importlib import import_module

    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'nunn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
