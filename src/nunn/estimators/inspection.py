"""The estimators' methods for notebooks. Each imports the report or PyTorch only when called."""

import html
import os
from typing import TYPE_CHECKING, Any, Self

from nunn.core import backprop
from nunn.core.arrays import Array, to_float_inputs
from nunn.estimators.base import Estimator
from nunn.estimators.inputs import convert_inputs
from nunn.files import expand_path, write_atomically

if TYPE_CHECKING:
    from nunn.report.figures import Figure

MAX_LISTED_LABELS = 12


class InspectableEstimator(Estimator):
    def transform(self, X: Any) -> Array:
        """Return X as the first layer receives it: scaled and encoded, with a row per sample."""
        inputs, is_unbatched = convert_inputs(X, self.model.preprocessor, self.ACCEPTS_TRANSPOSED)
        return to_float_inputs(inputs[0] if is_unbatched else inputs)

    def compute_hidden_activations(self, X: Any) -> list[Array]:
        """Return each hidden layer's outputs, with a row per sample and a column per neuron."""
        values = backprop.forward(self.model.network, self.transform(X))
        return [layer.activations for layer in values[:-1]]

    def plot_network(self, **options: Any) -> "Figure":
        """Return a diagram. `full` draws every neuron, and `labels` adds weights and biases."""
        from nunn.report.figures import plot_network

        return plot_network(self.model, **options)

    def plot_weights(self) -> "Figure":
        """Return the first layer's weights: an image per neuron, or one heat map for a table."""
        from nunn.report.figures import plot_weights

        return plot_weights(self.model)

    def plot_confusion_matrix(self, X: Any, y: Any = None) -> "Figure":
        from nunn.report.figures import plot_confusion_matrix

        return plot_confusion_matrix(self.model, self._convert_samples(X, y, self.model))

    def plot_decision_boundary(self, X: Any, y: Any = None) -> "Figure":
        """Return the predicted classes over the plane of two features, with the samples."""
        from nunn.report.figures import plot_decision_boundary

        return plot_decision_boundary(self.model, self._convert_samples(X, y, self.model))

    def save_report(self, path: str | os.PathLike[str], X: Any = None, y: Any = None) -> None:
        """Write the HTML report of the latest fit, with X and y as any test data."""
        from nunn.report.run import render_run_report

        history = self.history
        samples = None if X is None else self._convert_samples(X, y, self.model)
        page = render_run_report(
            self.model, history.results, samples, kept_epoch=history.kept_epoch
        )
        write_atomically(expand_path(os.fspath(path)), page.encode())

    def to_torch(self) -> Any:
        """Return an `nn.Sequential` that computes `outputs`, or a regression's predictions."""
        from nunn.estimators.pytorch import export_sequential

        return export_sequential(self.model)

    @classmethod
    def from_torch(cls, sequential: Any, **options: Any) -> Self:
        """Copy an `nn.Sequential` of `nn.Linear` layers and activations. X is not scaled."""
        from nunn.estimators.pytorch import read_sequential

        network = read_sequential(sequential)
        *hidden, output = network.activations
        structure: dict[str, Any] = {"activation": next(iter(hidden), None)}
        if output == "linear" and network.topology[-1] == 1:
            structure["task"] = "regression"
        if options.get("output_activation") is None or output != "linear":
            options["output_activation"] = output
        self = cls(network.topology, input_scale=1, **structure | options)
        self.set_weights(network.parameters[::2], network.parameters[1::2])
        return self

    def format_summary(self) -> str:
        """Return the task and a table of the layers, as text."""
        network, task = self.model.network, self.model.task
        names = ", ".join(task.display_names[:MAX_LISTED_LABELS])
        names += ", ..." * (len(task.labels) > MAX_LISTED_LABELS)
        counts = [layer.weights.size + layer.biases.size for layer in network.layers]
        titles = [f"hidden {number}" for number in range(1, len(counts))] + ["output"]
        rows = zip(titles, network.topology[1:], network.activations, counts, strict=True)
        return "\n".join(
            [
                f"{type(self).__name__}, trained for {self.model.epochs_trained:,} epoch(s)",
                f"Task: {task.kind.replace('_', '-')}. Outputs: {names}",
                "",
                f"{'Layer':<10}{'Size':>8}  {'Activation':<11}{'Parameters':>11}",
                f"{'input':<10}{network.topology[0]:>8,}",
                *("{:<10}{:>8,}  {:<11}{:>11,}".format(*row) for row in rows),
                f"{'total':<31}{sum(counts):>11,}",
            ]
        )

    def _repr_html_(self) -> str | None:
        if self._model is None:
            return None  # Jupyter then shows `repr`.
        return f"<pre>{html.escape(self.format_summary())}</pre>{self.plot_network().svg}"
