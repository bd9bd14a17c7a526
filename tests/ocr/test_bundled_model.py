from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nunn.core.settings import resolve_settings
from nunn.data import glyphs, load_dataset
from nunn.data.pictures import open_image
from nunn.data.pictures.normalization import is_normalized
from nunn.formats.model_file import load_model
from nunn.ocr import BUNDLED_MODEL, read_number, train
from nunn.ocr.classification import (
    MISSEGMENTED_CLASS,
    OTHER_CLASS,
    VERIFIER_MODEL,
    load_bundled_model,
)
from nunn.ocr.generated_marks import generate_marks
from nunn.ocr.generated_segments import generate_segments
from nunn.training.evaluation import evaluate_model
from tests.ocr import camera, handwriting, numbers
from tests.ocr.support import get_test_samples, read_digit

SAMPLE_DIRECTORY = Path(glyphs.__file__).parents[1] / "sample"


def test_the_model_is_small_and_made_by_the_recipe():
    assert BUNDLED_MODEL.stat().st_size <= 3_000_000
    for name in train.OPTIONS.keys() - {"threads", "preset"}:
        assert getattr(load_bundled_model().settings, name) == getattr(
            resolve_settings(train.OPTIONS), name
        )


def test_the_verifier_is_made_by_its_recipe():
    settings = load_bundled_model(VERIFIER_MODEL).settings
    assert settings == replace(resolve_settings(train.VERIFIER_OPTIONS), threads=settings.threads)


def test_the_verifiers_samples_have_every_class_in_mnist_form():
    segments, marks = generate_segments(get_test_samples(), 400), generate_marks(60)
    assert set(segments.labels) == {*range(10), MISSEGMENTED_CLASS}
    assert 0.7 < np.mean(marks.labels == OTHER_CLASS) < 1
    images = np.vstack([segments.inputs, marks.inputs]).reshape(-1, 28, 28)
    assert np.mean([is_normalized(image) for image in images]) > 0.95


@pytest.mark.parametrize(("flags", "class_count"), [([], 10), (["--verifier"], 12)])
def test_the_recipe_runs(tmp_path, monkeypatch, flags, class_count):
    for name in ("GLYPH_COUNT", "SEGMENT_COUNT", "MARK_COUNT"):
        monkeypatch.setattr(train, name, 200)
    monkeypatch.setattr(glyphs, "TEST_COUNT", 10)
    for name in ("OPTIONS", "VERIFIER_OPTIONS"):
        monkeypatch.setattr(train, name, getattr(train, name) | {"epochs": 4, "batch": 32})
    train.main([str(SAMPLE_DIRECTORY), str(tmp_path / "model.json"), *flags])
    model = load_model(tmp_path / "model.json")
    assert model.test_scores.error_rate < 0.2
    assert model.network.topology[-1] == class_count
    weights = model.network.layers[0].weights
    assert np.array_equal(weights, weights.round(2))


def test_the_recipe_refuses_a_missing_directory(tmp_path, capsys):
    with pytest.raises(SystemExit, match="1"):
        train.main([str(tmp_path / "missing"), str(tmp_path / "model.json")])
    assert capsys.readouterr().err.count("\n") == 1


def test_mnist(real_data):
    test = load_dataset(real_data / "mnist", test_only=True).test
    assert evaluate_model(load_bundled_model(), test).error_rate <= 0.01


# These take the development writers, so that a change is never fitted to the held-out ones.
def test_scans(real_data):
    scans = handwriting.find_scans(real_data, held_out=False)
    assert np.mean([read_digit(open_image(path)) == digit for path, digit in scans]) >= 0.95


def test_photographed_scans(real_data):
    rng, is_correct = np.random.default_rng(0), []
    for index, (path, digit) in enumerate(handwriting.find_scans(real_data, held_out=False)[::5]):
        degradation = camera.DEGRADATIONS[index % len(camera.DEGRADATIONS)]
        photo = camera.simulate_photo(camera.extract_coverage(open_image(path)), rng, [degradation])
        is_correct.append(read_digit(open_image(photo)) == digit)
    assert np.mean(is_correct) >= 0.95


def test_pen_strokes(real_data):
    digits = handwriting.load_pen_digits(real_data, held_out=False)[::8]
    is_correct = [
        read_digit(handwriting.draw_strokes(strokes)) == digit for strokes, digit in digits
    ]
    assert np.mean(is_correct) >= 0.97


@pytest.mark.parametrize(
    ("layout", "count", "min_accuracy"),
    [("spaced", 24, 0.94), ("touching", 6, 0.7), ("boxes", 12, 0.9), ("comb", 12, 0.9)],
)
def test_photographed_numbers(real_data, layout, count, min_accuracy):
    rng, error_count = np.random.default_rng(0), 0
    for writer in numbers.load_writers(real_data, held_out=False) * (count // 3):
        photo, expected = numbers.photograph_number(writer, rng, layout=layout)
        error_count += numbers.count_digit_errors(read_number(open_image(photo)).text, expected)
    assert 1 - error_count / (5 * count) >= min_accuracy


def test_letters_are_rejected(real_data):
    letters = numbers.load_letters(real_data, held_out=False)[:100]
    assert np.mean([read_digit(image) == "?" for image in letters]) >= 0.8
