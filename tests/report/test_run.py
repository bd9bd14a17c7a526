import base64
import io
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from nunn.core.dataset import Samples, Table, TextColumn
from nunn.core.metrics import Scores
from nunn.core.model import EpochResult
from nunn.core.preprocessing import Preprocessor
from nunn.core.tasks import Classification
from nunn.report.colors import SIGNED_PALETTE
from nunn.report.images import encode_weight_image
from nunn.report.run import render_run_report
from nunn.training.evaluation import compute_outputs
from nunn.training.setup import ModelSpec
from nunn.training.trainer import Trainer
from tests.report.pages import MARKUP, check_in_browser, check_markup_is_escaped, extract_text
from tests.small_models import create_small_model

RESULTS = [
    EpochResult(epoch, 0.5, 100, 0.1, None, None, Scores(200, error_count, 0.2, 0.2, 0.3))
    for epoch, error_count in ((1, 80), (2, 20), (3, 30))
]


def create_image_model(topology, shape, options=None, **changes):
    return create_small_model(
        topology, options, preprocessor=Preprocessor(shape, 1 / 255), **changes
    )


def create_samples(model, shape):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (200, model.network.topology[0]), np.uint8)
    return Samples(pixels, rng.choice(model.task.labels, 200), shape)


def render_page(model, test, results=RESULTS, text="plain"):
    kept = 2 if results else None
    return render_run_report(
        model, results, test, command=text, data=text, backend=text, kept_epoch=kept
    )


def test_a_runs_metrics_are_those_of_its_model():
    model = create_image_model(
        (16, 5, 3), (4, 4), {"output_activation": "softmax"}, chosen_on="test"
    )
    test = create_samples(model, (4, 4))
    outputs = compute_outputs(model, test)
    predicted = outputs.argmax(axis=1)
    error_rows = np.flatnonzero(predicted != test.labels)
    page = render_page(model, test, text="nunn-mnist --seed 1")
    text = extract_text(page)

    assert f"{len(error_rows)} of 200 wrong, at epoch 2, chosen on the test set" in text
    assert "Last epoch 15.00%" in text
    assert "Training time 1.5 s" in text
    assert "nunn-mnist --seed 1" in text
    for label in range(3):
        counts = np.bincount(predicted[test.labels == label], minlength=3)
        for column in np.flatnonzero(counts):
            assert f"{label} predicted as {column} {counts[column]} " in text
        assert f"{counts.sum() - counts[label]} of {counts.sum()}" in text
    most_confident = error_rows[np.argsort(-outputs.max(axis=1)[error_rows])][:24]
    assert re.findall(r"#(\d+)", text) == list(map(str, most_confident))
    assert (page.count("<img"), page.count("<image")) == (24, 5)


@pytest.mark.parametrize(
    ("topology", "shape"), [((4, 3), (2, 2)), ((4, 5, 1), (4,)), ((4, 70, 300), (2, 2))]
)
def test_any_model_gets_a_report_even_without_training(topology, shape):
    model = create_image_model(topology, shape)
    test = create_samples(model, shape)
    error_count = (model.task.decode(compute_outputs(model, test)) != test.labels).sum()
    page = render_page(model, test, results=[])
    assert f"{error_count} of 200 wrong" in extract_text(page)
    assert "against epoch" not in page
    assert ("<h2>Confusion matrix" in page) == (topology[-1] < 300)


def test_the_change_since_the_start_is_shown():
    model, start = (
        create_image_model((4, 3), (2, 2)),
        create_small_model((4, 3), {"seed": 2}).network,
    )
    texts = dict.fromkeys(("command", "data", "backend"), "")
    page = render_run_report(
        model, RESULTS, create_samples(model, (2, 2)), kept_epoch=2, initial_network=start, **texts
    )
    change = model.network.layers[0].weights - start.layers[0].weights
    assert encode_weight_image(change[1].reshape(2, 2)) in page.split("What training changed")[1]


def test_a_model_without_errors_says_so():
    model = create_image_model((4, 5, 3), (4,))
    test = create_samples(model, (4,))
    test = replace(test, labels=compute_outputs(model, test).argmax(axis=1))
    assert "gets every test sample right" in render_page(model, test)


def test_positive_weights_are_orange_and_negative_ones_blue():
    uri = encode_weight_image(np.array([[-2.0, 2.0]]))
    image = Image.open(io.BytesIO(base64.b64decode(uri.split(",")[1]))).convert("RGB")
    assert (image.getpixel((0, 0)), image.getpixel((1, 0))) == SIGNED_PALETTE[::2]


def test_user_text_is_escaped():
    task = Classification((0, 1, 2), (MARKUP, '"><i>', "\udcff"))
    model = create_image_model((16, 5, 3), (4, 4), task=task)
    page = render_page(model, create_samples(model, (4, 4)), text=MARKUP)
    check_markup_is_escaped(page)
    check_in_browser(page)


def train_and_render(samples, **options):
    spec = ModelSpec({"hidden_layers": 6, "epochs": 3, "seed": 1, "backend": "numpy", **options})
    trainer = Trainer(spec.build_model(samples), samples, test=samples)
    model = trainer.run()
    return model, render_run_report(model, trainer.results, samples, kept_epoch=3, notes=[MARKUP])


def test_a_regression_on_a_table_shows_residuals_in_the_targets_units():
    rng = np.random.default_rng(0)
    size, codes = rng.normal(size=60), rng.integers(0, 2, 60).astype(np.int32)
    table, prices = Table((size, TextColumn(codes, ("red", "<i>")))), -500 + 40.5 * size
    samples = Samples(table, prices, (2,), feature_names=("size", "color"), target_names=("price",))
    model, page = train_and_render(samples)
    text, residuals = (
        extract_text(page),
        prices - model.task.decode(compute_outputs(model, samples)),
    )
    assert f"Test RMSE {np.sqrt(np.mean(residuals**2)):.4g}" in text
    worst = np.abs(residuals).argmax()
    assert f"Residual #{worst} price {prices[worst]:.4g}" in text
    for part in ("predicted price", "residual (true − predicted)", "color = red", "Training RMSE"):
        assert part in text
    assert page.count("h0") >= 2 * 60
    check_markup_is_escaped(page)


def test_a_multi_label_model_shows_each_labels_precision_and_recall():
    inputs = np.random.default_rng(0).normal(size=(80, 3))
    samples = Samples(inputs, (inputs > 0).astype(int), (3,), target_names=("a", "b", "c"))
    model, page = train_and_render(samples, learning_rate=0.5, batch=10)
    predicted, expected = compute_outputs(model, samples)[:, 1] > 0.5, inputs[:, 1] > 0
    hit_count = (predicted & expected).sum()
    scores = (
        hit_count / predicted.sum(),
        hit_count / expected.sum(),
        (predicted != expected).mean(),
    )
    assert f"b {expected.sum()} " + " ".join(f"{s:.2%}" for s in scores) in extract_text(page)


def test_an_autoencoder_shows_reconstructions():
    pixels = np.random.default_rng(0).integers(0, 256, (30, 16), np.uint8)
    _, page = train_and_render(Samples(pixels, pixels / 255, (4, 4)))
    assert page.split("Reconstructions")[1].count("<img") == 2 * 24


def test_a_run_without_a_test_set_has_a_report():
    assert "Test error" not in render_run_report(create_small_model(), RESULTS, None, kept_epoch=2)


def test_memory_does_not_grow_with_samples_times_classes():
    model = create_small_model((2, 10_000), {"backend": "numpy", "output_activation": "softmax"})
    rng = np.random.default_rng(0)
    samples = Samples(rng.normal(size=(5000, 2)), rng.integers(0, 10_000, 5000), (2,))
    tracemalloc.start()
    page = render_run_report(model, [], samples)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 120e6  # All outputs at once would take 200 MB.
    assert "Most frequent confusions" in page
