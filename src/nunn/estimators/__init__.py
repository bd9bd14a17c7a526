"""The library's models: thin classes over `ModelSpec`, `Trainer` and the model file."""

import os

from nunn.estimators.history import History
from nunn.estimators.matrix import MatrixMlp, NeuralNetwork
from nunn.estimators.online import Mlp, Neuron
from nunn.files import expand_path
from nunn.formats.model_file import load_model

__all__ = ["History", "MatrixMlp", "Mlp", "NeuralNetwork", "Neuron", "load"]


def load(path: str | os.PathLike[str]) -> Mlp | MatrixMlp:
    """Open any model file, nuNN's included, for prediction or further training."""
    model = load_model(path := expand_path(os.fspath(path)))
    return (Mlp if model.settings.online else MatrixMlp).from_model(model, path.absolute())
