"""The model in use and, if it takes images, its activations on a set of samples."""

import itertools
from functools import cache
from pathlib import Path

import numpy as np

from nunn.core.arrays import Array
from nunn.core.backprop import LayerValues, forward
from nunn.core.dataset import DataSource, Samples
from nunn.core.model import Model
from nunn.core.scaling import scale_pixel_set
from nunn.core.tasks import Classification
from nunn.data.loader import load_source
from nunn.errors import NunnError
from nunn.lab.serialization import Json, quantize_image
from nunn.ocr import IMAGE_SHAPE, check_image_model

MAX_SAMPLE_COUNT = 1000
MAX_ACTIVATION_COUNT = 10**7  # Samples times neurons.
MAX_CLASS_COUNT = 64  # EMNIST has 62.
MAX_DRAWN_NEURONS = 16  # Per layer of the live network.

_ids = itertools.count(1)


@cache
def load_sample_digits() -> Samples | None:
    return load_source(DataSource(name="sample"), test_only=True).test


def get_image_error(model: Model, name: str) -> str | None:
    """Return the reason why Draw and Inspect cannot show `model`, if there is one."""
    if not isinstance(model.task, Classification):
        return f"{name} is a {model.task.kind.replace('_', '-')} model, not a classifier"
    try:
        check_image_model(model, name)
    except NunnError as error:
        return str(error).partition(";")[0]
    return None


class ActiveModel:
    """Immutable, so that concurrent requests can share it."""

    def __init__(
        self, model: Model, name: str, samples: Samples | None = None, path: Path | None = None
    ) -> None:
        self.model, self.name, self.path, self.id = model, name, path, next(_ids)
        self.image_error = get_image_error(model, name)
        self.rows_by_class: dict[str, Array] = {}
        if not self.image_error:
            self._analyze_samples(samples)

    def _analyze_samples(self, samples: Samples | None) -> None:
        model = self.model
        samples = samples or load_sample_digits()
        assert samples
        count = min(MAX_SAMPLE_COUNT, max(1, MAX_ACTIVATION_COUNT // sum(model.network.topology)))
        samples = samples.select_rows(slice(None, None, -(-len(samples) // count)))
        self.images = quantize_image(scale_pixel_set(samples.inputs)).reshape(-1, *IMAGE_SHAPE)
        labels = samples.labels if samples.labels.ndim == 1 else samples.labels.argmax(axis=1)
        self.rows_by_class = {
            samples.names.get(label, str(label)): np.flatnonzero(labels == label)
            for label in np.unique(labels)[:MAX_CLASS_COUNT].tolist()
        }
        values = self.forward(self.images)
        self.sample_activations = [layer.activations for layer in values]
        self.pixel_std = values[0].inputs.std(axis=0).reshape(IMAGE_SHAPE)
        self.drawn_neurons = self._select_drawn_neurons()

    def _select_drawn_neurons(self) -> list[Array]:
        """Return the indices to draw of each hidden layer.

        From the outputs backward, each drawn neuron adds the input neuron with the largest weight
        times covariance. The neurons with the highest variance fill the remaining positions.
        """
        layers = self.model.network.layers
        drawn = [np.arange(len(layers[-1].biases))[:MAX_DRAWN_NEURONS]]
        for index in range(len(layers) - 1, 0, -1):
            sources = self.sample_activations[index - 1].astype(float)
            targets = self.sample_activations[index][:, drawn[0]].astype(float)
            covariance = (targets - targets.mean(axis=0)).T @ sources
            strongest = (layers[index].weights[drawn[0]] * covariance).argmax(axis=1)
            most_variable = np.argsort(-sources.std(axis=0))[:MAX_DRAWN_NEURONS]
            selected = dict.fromkeys([*strongest, *most_variable])
            drawn.insert(0, np.sort(list(selected)[:MAX_DRAWN_NEURONS]))
        return drawn[:-1]

    def forward(self, images: Array) -> list[LayerValues]:
        if self.image_error:
            raise NunnError(self.image_error)
        network, rows = self.model.network, images.reshape(len(images), -1)
        if rows.shape[1] != network.topology[0]:
            raise NunnError(f"{self.name} takes {network.topology[0]} pixels, not {rows.shape[1]}")
        with np.errstate(all="ignore"):
            values = forward(network, rows)
        if not all(np.isfinite(layer.activations).all() for layer in values):
            raise NunnError(f"the outputs of {self.name} overflow; use another model")
        return values

    def get_summary(self) -> Json:
        model, network = self.model, self.model.network
        return {
            "id": self.id,
            "name": self.name,
            "topology": network.topology,
            "activations": network.activations,
            "parameter_count": sum(array.size for array in network.parameters),
            "online": model.settings.online,
            "classes": model.task.display_names,
            "sample_classes": list(self.rows_by_class),
            "task": model.task.kind,
            "test_error": model.test_scores and model.test_scores.error,
            "image_error": self.image_error,
            "chosen_on": model.chosen_on,
        }


def normalize_activations(activations: Array) -> Array:
    """Map a layer's activations to [0, 1]. Values already in that range are unchanged."""
    low, high = min(activations.min(), 0), max(activations.max(), 1)
    return (activations - low) / (high - low)
