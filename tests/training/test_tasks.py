from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from nunn.core.dataset import Samples
from nunn.core.task_fitting import infer_task_kind
from nunn.data import load_dataset
from nunn.errors import NunnError, SettingsError
from nunn.training.diagnosis import diagnose_run
from nunn.training.evaluation import compute_outputs, evaluate_model
from nunn.training.setup import ModelSpec
from nunn.training.trainer import Trainer
from tests.tables import create_mixed_samples


def train(samples, test=None, **overrides):
    trainer = Trainer(ModelSpec({"seed": 1} | overrides).build_model(samples), samples, test=test)
    trainer.run()
    return trainer


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([0.0, 1.0, 1.0, 0.0], "classification"),
        (["a", "b"], "classification"),
        (range(10_000), "classification"),
        ([0.5, 1.5, 2.5] * 10, "classification"),
        (np.eye(3) * 2 - 1, "classification"),
        ([[0, 1], [1, 1]], "multi_label"),
        (np.sin(range(10)), "regression"),
        (range(100_000, 200_000, 1000), "regression"),
        ([[0, 0.5], [1, 1]], "regression"),
    ],
)
def test_the_task_follows_from_the_labels(labels, expected):
    assert infer_task_kind(Samples(np.zeros((len(labels), 1)), np.array(labels), (1,))) == expected


@pytest.mark.parametrize("task", ["classification", "multi_label"])
def test_a_mixed_table_is_classified_with_no_options(task):
    model, test = train(create_mixed_samples(task)).get_model(), create_mixed_samples(task, seed=1)
    is_wrong = model.task.decode(compute_outputs(model, test)) != test.labels
    assert is_wrong.mean() < 0.1
    assert evaluate_model(model, test).error_count == is_wrong.reshape(len(test), -1).any(1).sum()


@pytest.mark.parametrize("task", ["regression", "multi_output"])
def test_regression_metrics_are_in_the_targets_units(task):
    test = create_mixed_samples(task, seed=1)
    model = train(create_mixed_samples(task), test).get_model()
    residuals = model.task.decode(compute_outputs(model, test)) - test.labels
    r2 = np.mean(1 - (residuals**2).mean(axis=0) / test.labels.var(axis=0))
    scores = model.test_scores
    expected = np.sqrt(np.mean(residuals**2)), np.abs(residuals).mean(), r2
    assert_allclose((scores.rmse, scores.mae, scores.r2), expected, rtol=1e-4)
    assert r2 > 0.9


def test_a_missing_regression_target_is_refused():
    samples = create_mixed_samples("regression")
    samples.labels[3] = np.nan
    with pytest.raises(NunnError, match="finite"):
        train(samples)


def test_an_output_that_cannot_reach_the_targets_is_refused():
    samples = create_mixed_samples("regression")
    with pytest.raises(SettingsError, match="cannot reach"):
        train(replace(samples, labels=-samples.labels), output_activation="sigmoid")


def test_only_a_table_without_a_recipe_gets_the_auto_preset():
    table, pixels = create_mixed_samples(), Samples(np.full((4, 64), 200), np.arange(4), (8, 8))
    assert ModelSpec({"seed": 1, "threads": 1}).get_preset(table) == "auto"
    assert ModelSpec({"epochs": 3}).get_preset(table) is None
    assert ModelSpec().get_preset(pixels) is None
    assert ModelSpec({"epochs": 3}, {"preset": "auto"}).get_preset(pixels) == "auto"


def test_an_integer_sample_weight_equals_repeating_the_sample():
    rng = np.random.default_rng(0)
    samples = Samples(rng.standard_normal((20, 3)), np.arange(20) % 2, (3,))
    counts, options = rng.integers(4, size=20), {"batch": 0, "epochs": 5, "learning_rate": 1}
    weighted = train(replace(samples, weights=counts), **options).get_model()
    repeated = train(samples.select_rows(np.repeat(np.arange(20), counts)), **options).get_model()
    for actual, expected in zip(
        weighted.network.parameters, repeated.network.parameters, strict=True
    ):
        assert_allclose(actual, expected, atol=1e-5)


def test_balanced_class_weights_equalise_the_classes():
    samples = Samples(np.ones((100, 1)), np.arange(100) < 10, (1,))
    options = {"cost": "cross_entropy", "hidden_layers": [], "batch": 0, "learning_rate": 1}
    for class_weight, expected in (("none", 0.1), ("balanced", 0.5)):
        model = train(samples, class_weight=class_weight, **options).get_model()
        assert compute_outputs(model, samples)[0, 1] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"learning_rate": 10, "optimizer": "adam", "init": "nunn"}, "too high"),
        ({"learning_rate": 1e-6, "epochs": 1, "init": "nunn"}, "too few"),
        ({"hidden_layers": [8] * 5, "init": "nunn"}, "vanish"),
    ],
)
def test_a_run_no_better_than_chance_gets_its_likely_cause(overrides, expected):
    assert expected in diagnose_run(train(create_mixed_samples(), **overrides))


def test_a_run_that_learned_gets_no_warning():
    assert diagnose_run(train(create_mixed_samples(), create_mixed_samples(seed=1))) is None


def test_nearly_constant_pixels_do_not_dominate_an_autoencoders_r2():
    rng = np.random.default_rng(0)
    images = rng.random((200, 3)) @ rng.random((3, 64)) / 3
    images[:, :8] *= 1e-4
    samples = Samples(images, images, (64,))
    trainer = train(samples, samples, hidden_layers=[8], optimizer="adam", learning_rate=0.02)
    assert trainer.kept_result.test.r2 > 0.8
    assert diagnose_run(trainer) is None


def test_the_auto_preset_does_not_memorise_a_small_regression(real_data):
    dataset = load_dataset(real_data / "tables/mpg.csv", target="mpg")
    model = train(dataset.train, dataset.test).get_model()
    assert model.test_scores.r2 > 0.85
    assert model.test_scores.rmse < 2 * evaluate_model(model, dataset.train).rmse
