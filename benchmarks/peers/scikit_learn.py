"""scikit-learn's MLPClassifier. It has no leaky ReLU, and no MSE with sigmoid outputs: for that it
runs with cross-entropy, which takes the same products."""

import warnings
from collections.abc import Iterable

import numpy as np
import sklearn
from sklearn.neural_network import MLPClassifier

from benchmarks.peers.base import BasePeer
from nunn.backends.protocol import EpochPlan, TrainingSpec
from nunn.core.arrays import Array

ACTIVATIONS = {"sigmoid": "logistic", "tanh": "tanh", "relu": "relu", "linear": "identity"}

sklearn.set_config(assume_finite=True, skip_parameter_validation=True)


class PeerBackend(BasePeer):
    def __init__(self, spec: TrainingSpec) -> None:
        settings = spec.settings
        if settings.activation not in ACTIVATIONS:
            raise NotImplementedError(settings.activation)
        super().__init__(spec)
        self._model = MLPClassifier(
            settings.hidden_layers,
            ACTIVATIONS[settings.activation],
            solver=settings.optimizer,
            alpha=0,
            batch_size=spec.batch_size,
            learning_rate_init=settings.learning_rate,
            momentum=settings.momentum,
            nesterovs_momentum=False,
            random_state=np.random.RandomState(settings.seed),
        )
        # Classes give it softmax outputs; a matrix of targets gives it sigmoid ones.
        softmax = settings.output_activation == "softmax"
        self._targets = spec.train.targets if softmax else self.targets.astype(bool)
        # It accepts initial weights only once it has been fitted.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Got `batch_size`")
            classes = np.arange(spec.network.topology[-1])
            self._model.partial_fit(self.inputs[:2], self._targets[:2], classes=classes)
        self._model.coefs_ = [layer.weights.T.copy() for layer in spec.network.layers]
        self._model.intercepts_ = [layer.biases.copy() for layer in spec.network.layers]
        del self._model._optimizer

    def train_epoch(self, plan: EpochPlan, prefetch: object = None) -> None:
        self._model.partial_fit(self.inputs, self._targets)  # It shuffles by itself.

    def get_parameters(self) -> Iterable[tuple[Array, Array]]:
        return zip(
            [weights.T for weights in self._model.coefs_], self._model.intercepts_, strict=True
        )
