"""The batched models."""

from collections.abc import Mapping
from typing import Any, ClassVar

from nunn.core.settings import FULL_BATCH
from nunn.estimators.inspection import InspectableEstimator


class MatrixMlp(InspectableEstimator):
    """A multilayer perceptron trained on mini-batches, with nuNN's defaults.

    >>> model = MatrixMlp([784, 300, 10], seed=1)
    >>> history = model.fit(images, labels, epochs=10)
    """

    __module__ = "nunn"  # Pickles refer to the public name.


class NeuralNetwork(MatrixMlp):
    """The textbook network: ReLU, softmax with cross-entropy, He weights, full-batch descent.

    X may have a row or a column per sample. A square X has a row per sample.

    >>> model = NeuralNetwork([784, 128, 64, 10])
    >>> history = model.fit(X, y, epochs=500, learning_rate=0.1)
    """

    __module__ = "nunn"
    DEFAULTS: ClassVar[Mapping[str, Any]] = {
        "activation": "relu",
        "output_activation": "softmax",
        "cost": "cross_entropy",
        "init": "he",
        "batch": FULL_BATCH,
        "momentum": 0,
        "learning_rate": 0.1,
        "epochs": 500,
    }
    ACCEPTS_TRANSPOSED = True
