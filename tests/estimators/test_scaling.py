import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import nunn
from nunn import MatrixMlp, NunnError
from nunn.core.arrays import to_float_inputs
from nunn.core.backprop import forward
from nunn.core.preprocessing import Preprocessor
from nunn.core.scaling import PIXEL_SCALE, choose_scale, scale_pixel_rows

RNG = np.random.default_rng(0)
PIXEL_FORMS = {
    "bytes": lambda images: images,
    "flat integers": lambda images: images.reshape(-1, 784).astype(np.int64),
    "integer-valued floats": lambda images: images.astype(float),
    "fractions": lambda images: images / 255,
    "flat fractions": lambda images: images.reshape(-1, 784) / np.float32(255),
    "a channel": lambda images: images[:, None],
}


def fit_model(X, y, **options):
    model = MatrixMlp(hidden_layers=8, seed=1, **options)
    model.fit(X, y, epochs=2)
    return model


@pytest.fixture(scope="module")
def pixel_model(digits):
    return fit_model(*digits)


@pytest.mark.parametrize("form", PIXEL_FORMS)
def test_pixels_mean_the_same_in_every_form(form, digits, pixel_model):
    images, labels = digits
    X = PIXEL_FORMS[form](images)
    expected = forward(pixel_model.model.network, images.reshape(-1, 784))[-1].activations
    assert_allclose(pixel_model.outputs(X), expected, atol=1e-5)
    assert_allclose(pixel_model.outputs(X[:1]), expected[:1], atol=1e-5)
    model = fit_model(X, labels)
    assert model.model.preprocessor == Preprocessor((28, 28), PIXEL_SCALE)
    assert_allclose(model.outputs(images), expected, atol=1e-5)


def test_a_row_is_scaled_independently_of_its_batch(digits):
    image = digits[0][0].ravel().astype(float)
    noisy, ink = image / 255 + RNG.normal(0, 0.1, 784), image > 127
    rows, expected_rows = zip(
        (image, image / 255),
        (image / 255, image / 255),
        (image * 0.7, image * 0.7 / 255),
        (image // 50, image // 50 / 255),
        (noisy, noisy),
        (ink, ink),
        (image * 0, image * 0),
        strict=True,
    )
    assert_allclose(scale_pixel_rows(np.array(rows)), expected_rows, atol=1e-6)
    for row, expected in zip(rows, expected_rows, strict=True):
        assert_allclose(scale_pixel_rows(row[None])[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda images: (images > 127).astype(np.uint8), "black and white or nearly blank"),
        (lambda images: (images / 255 - 0.13) / 0.31, "ranges from -0.4194 to 2.806"),
        (lambda images: images / 127.5 - 1, "ranges from -1 to 1"),
        (lambda images: images.astype(np.uint16) * 257, "to 6.554e"),
        (lambda images: images * 257.0, "to 6.554e"),
        (lambda images: images.astype(np.int8), "ranges from -1"),
    ],
)
def test_ambiguous_pixel_ranges_are_refused(convert, message, digits, pixel_model):
    for count in (1, 5):
        with pytest.raises(NunnError, match=message):
            pixel_model.predict(convert(digits[0][:count]))


@pytest.mark.parametrize(
    "matrix",
    [
        np.eye(100, dtype=np.uint8),
        RNG.poisson(1, (50, 784)).astype(np.uint8),
        RNG.integers(0, 6, (50, 100)) / 5,
        RNG.random((50, 784)),
        RNG.normal(size=(50, 28, 28)),
    ],
)
def test_small_values_reach_the_network_as_they_are(matrix):
    model = fit_model(matrix, np.arange(len(matrix)) % 2)
    assert model.model.preprocessor.input_scale == 1
    rows = matrix.reshape(len(matrix), -1).astype(np.float32)
    assert_allclose(
        model.outputs(matrix), forward(model.model.network, rows)[-1].activations, atol=1e-5
    )


def test_large_values_are_standardised_also_after_saving(tmp_path):
    colors = RNG.integers(0, 256, (300, 3), np.uint8)
    model = MatrixMlp(hidden_layers=16, seed=1, batch=10)
    model.fit(colors, colors.argmax(axis=1), learning_rate=0.5, epochs=40)
    model.save(tmp_path / "colors.json")
    loaded = nunn.load(tmp_path / "colors.json")
    assert_allclose(loaded.transform(colors).std(axis=0), 1, rtol=1e-5)
    assert loaded.score(colors.tolist(), colors.argmax(axis=1)) > 0.9


def test_an_explicit_scale_takes_precedence(digits):
    model = fit_model(*digits, input_scale=1)
    expected = forward(model.model.network, digits[0].reshape(-1, 784).astype(np.float32))[
        -1
    ].activations
    assert_allclose(model.outputs(digits[0]), expected, atol=1e-3)


@given(
    st.integers(2, 255), st.sampled_from([3, 64, 100]), st.sampled_from(["i2", "i8", "f2", "f8"])
)
def test_scaling_does_not_depend_on_the_dtype(maximum, feature_count, dtype):
    matrix = np.random.default_rng(maximum).integers(0, maximum + 1, (9, feature_count), np.uint8)
    scale = choose_scale(matrix, is_image=False)
    assert choose_scale(matrix.astype(dtype), is_image=False) == scale
    for rows in (matrix, matrix.astype(dtype)):
        assert_allclose(
            to_float_inputs(Preprocessor((feature_count,), scale).transform(rows)),
            matrix * scale,
            rtol=1e-6,
        )
