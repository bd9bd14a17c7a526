"""Progress, callbacks, plots and summaries, also in a real Jupyter kernel."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

import nunn
from nunn import NeuralNetwork

NOTEBOOK_CELLS = [
    "import nunn; iris = nunn.load_iris(); X, y = iris.inputs[:, 2:], iris.labels",
    "model = nunn.NeuralNetwork(hidden_layers=5, seed=1); model",
    "model.fit(X, y, epochs=30, progress=True)",
    "model",
    "model.history.plot()",
    "model.plot_decision_boundary(X, y)",
]


@pytest.fixture(scope="module")
def model(iris):
    model = NeuralNetwork([2, 5, 4, 3], seed=1)
    labels = np.char.add("<b>", iris[1])
    model.fit(iris[0][:, 2:], labels, epochs=40, validation=(iris[0][::3, 2:], labels[::3]))
    return model


def test_a_validation_pair_selects_the_epoch_and_all_samples_are_trained(model):
    history = model.history
    assert model.model.epochs_trained == np.argmax(history["validation_accuracy"]) + 1
    assert history.results[0].sample_count == 150


def test_the_history_is_a_dict_with_a_short_repr(model):
    history = pickle.loads(pickle.dumps(model.history))
    assert (history, history.results) == (model.history, model.history.results)
    assert isinstance(history, dict)
    assert repr(history).startswith("History(epochs=40, ") and len(repr(history)) < 130


def test_a_callback_can_stop_the_fit(iris):
    class StopAtAccuracy(nunn.Callback):
        def on_epoch_end(self, trainer, result):
            if result.train.error_rate < 0.2:
                trainer.request_stop()

    accuracy = NeuralNetwork([4, 3], seed=1).fit(*iris, callbacks=[StopAtAccuracy()])["accuracy"]
    assert max(accuracy[:-1]) <= 0.8 < accuracy[-1]


@pytest.mark.parametrize("progress", [None, True])
def test_outside_a_terminal_the_bar_is_shown_only_on_request(progress, iris, capsys):
    NeuralNetwork([4, 3]).fit(*iris, epochs=5, progress=progress)
    assert ("epoch 5/5" in capsys.readouterr().err) == bool(progress)


def test_hidden_activations_are_each_layers_outputs(model, iris):
    X = iris[0][:, 2:]
    first, second = model.compute_hidden_activations(X)
    assert_allclose(first, np.maximum(X @ model.weights[0].T + model.biases[0], 0), atol=1e-5)
    assert second.shape == (150, 4)
    assert_allclose(model.compute_hidden_activations(X[7])[1], second[7], atol=1e-5)


def test_figures_summary_and_report_escape_the_labels(model, iris, tmp_path):
    data = iris[0][:, 2:], np.char.add("<b>", iris[1])
    for figure in (model.plot_confusion_matrix(*data), model.plot_decision_boundary(*data)):
        assert "<b>setosa" in "".join(ElementTree.fromstring(figure.svg).itertext())
    for figure in (model.plot_weights(), model.plot_network(), model.history.plot()):
        assert ElementTree.fromstring(figure.svg).tag.endswith("svg")
    model.save_report(tmp_path / "report.html", *data)
    for page in (model._repr_html_(), (tmp_path / "report.html").read_text()):
        assert "&lt;b&gt;setosa" in page and "<b>setosa" not in page
    assert model.format_summary().split()[-2:] == ["total", str(15 + 24 + 15)]


def test_a_jupyter_kernel_shows_the_bar_the_summary_and_the_figures():
    nbclient = pytest.importorskip("nbclient", reason="needs nbclient and ipykernel")
    from nbformat import v4

    notebook = v4.new_notebook(cells=[v4.new_code_cell(source) for source in NOTEBOOK_CELLS])
    nbclient.execute(notebook)
    _, unfitted, fit, summary, *figures = (cell.outputs for cell in notebook.cells)
    assert list(unfitted[0].data) == ["text/plain"]
    assert {output.name for output in fit[:-1]} == {"stdout"} and any(
        "30/30" in o.text for o in fit[:-1]
    )
    assert fit[-1].data["text/plain"].startswith("History(epochs=30")
    assert "<svg" in summary[0].data["text/html"]
    assert all("image/svg+xml" in outputs[0].data for outputs in figures)
