import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.lab.support import (
    DIGITS,
    LabClient,
    compute_activations,
    decode_image,
    write_data,
    write_table,
)

AUTO = {"preset": "auto", "seed": "1"}


def test_the_matrix_counts_and_shows_the_kept_models_predictions(lab):
    run = lab.train()
    network, (actual, expected) = lab.save_model(run).network, np.zeros((2, 10, 10), int)
    np.add.at(
        expected, (DIGITS.labels, compute_activations(network, DIGITS.inputs)[-1].argmax(1)), 1
    )
    for cell in lab.get(f"runs/{run['id']}/evaluation")["cells"]:
        actual[cell["expected"], cell["predicted"]] = cell["count"]
        outputs = compute_activations(network, decode_image(cell["images"][0]))[-1]
        assert outputs.argmax() == cell["predicted"]
    assert_array_equal(actual, expected)
    images = lab.post(f"runs/{run['id']}/cell", expected=7, predicted=7)
    assert len(images) == min(60, expected[7, 7])
    sevens = set(map(bytes, DIGITS.inputs[DIGITS.labels == 7]))
    assert {bytes(decode_image(image)) for image in images} <= sevens


def test_of_many_classes_those_with_the_most_errors_are_shown(lab, tmp_path):
    inputs, labels = np.random.default_rng(0).normal(size=(300, 5)), np.arange(300) % 100
    run = lab.train(
        data="path", path=write_data(tmp_path / "table", inputs, labels, inputs[:200], labels[:200])
    )
    evaluation = lab.get(f"runs/{run['id']}/evaluation")
    assert (len(evaluation["classes"]), evaluation["output_count"]) == (64, 100)


def test_a_table_with_text_is_classified(lab, tmp_path):
    path = write_table(tmp_path)
    assert "“Target”" in lab.train(AUTO, data="path", path=path)["error"]
    run = lab.train(
        AUTO, data="path", path=path, target="size", ignore="price, wide, tall", test_size="50"
    )
    evaluation = lab.get(f"runs/{run['id']}/evaluation")
    assert [item["name"] for item in evaluation["classes"]] == ["large", "small"]
    assert sum(cell["count"] for cell in evaluation["cells"]) == 50
    assert run["kept"]["test"]["error"] < 0.1 and run["notes"]
    assert LabClient().get(f"runs/{run['id']}/evaluation") == evaluation


def test_a_regressions_points_give_its_rmse(lab, tmp_path):
    run = lab.train(AUTO, data="path", path=write_table(tmp_path), target="price")
    [target] = lab.get(f"runs/{run['id']}/evaluation")["targets"]
    rmse = np.sqrt(np.mean(np.diff(target["points"]) ** 2))
    assert (run["task"], target["name"]) == ("regression", "price")
    assert rmse == pytest.approx(run["kept"]["test"]["error"], rel=1e-3)
    assert run["kept"]["test"]["r2"] > 0.9
    assert "regression model, not a classifier" in lab.post(f"runs/{run['id']}/use")["image_error"]


def test_multi_label_counts_cover_the_test_set(lab, tmp_path):
    run = lab.train(AUTO, data="path", path=write_table(tmp_path), target="wide, tall")
    labels = lab.get(f"runs/{run['id']}/evaluation")["labels"]
    counts = np.array([label["counts"] for label in labels])
    assert (run["task"], [label["name"] for label in labels]) == ("multi_label", ["wide", "tall"])
    assert_allclose(counts.sum(axis=(1, 2)), 60)
    assert counts.trace(axis1=1, axis2=2).min() > 50


def test_a_run_without_a_test_set_has_training_scores_only(lab, tmp_path):
    run = lab.train(AUTO, data="path", path=write_table(tmp_path), target="price", test_size="0")
    assert run["kept"]["test"] is None and run["kept"]["train"]["r2"] > 0.5
    assert "task" not in LabClient().get(f"runs/{run['id']}/evaluation")
