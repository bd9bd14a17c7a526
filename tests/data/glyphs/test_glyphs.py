import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nunn.data import load_dataset
from nunn.data.glyphs import generate_glyphs
from nunn.data.pictures.normalization import is_normalized
from nunn.training.setup import ModelSpec
from nunn.training.trainer import Trainer
from tests.ocr.support import get_test_samples


@pytest.fixture(scope="module")
def glyphs():
    return load_dataset(name="glyphs")


def test_classes_are_balanced_and_in_mnist_form(glyphs):
    assert np.bincount(glyphs.train.labels).tolist() == [1000] * 10
    assert np.bincount(glyphs.test.labels).tolist() == [200] * 10
    assert np.mean([is_normalized(row.reshape(28, 28)) for row in glyphs.test.inputs]) > 0.99


def test_every_call_returns_the_same_glyphs(glyphs):
    assert_array_equal(generate_glyphs(100).test.inputs, glyphs.test.inputs)


def test_the_test_glyphs_are_new(glyphs):
    seen = set(map(bytes, glyphs.train.inputs))
    assert sum(bytes(row) in seen for row in glyphs.test.inputs) <= 2


def test_a_model_trained_on_glyphs_classifies_real_digits(glyphs):
    spec = ModelSpec({"preset": "fast", "epochs": 4, "hidden_layers": [128], "seed": 1})
    model = Trainer(spec.build_model(glyphs.train), glyphs.train, test=get_test_samples()).run()
    assert model.test_scores.error_rate < 0.25
