import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw, ImageOps

from nunn.data.pictures import open_image, to_mnist
from nunn.data.pictures.directory import read_images
from nunn.errors import NunnError
from tests.ocr import camera
from tests.ocr.support import create_seven, write_text


@pytest.fixture
def save_images(tmp_path):
    def save(images, suffix="png"):
        paths = [tmp_path / f"{index}.{suffix}" for index in range(len(images))]
        for image, path in zip(images, paths, strict=True):
            image.save(path)
        return paths

    return save


def create_photo(size, mode="RGB", seed=0):
    pixels = np.random.default_rng(seed).integers(256, size=(6, 6, 3), dtype=np.uint8)
    return Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC).convert(mode)


def test_handwriting_is_normalized(save_images):
    rng = np.random.default_rng(0)
    photos = [
        open_image(camera.simulate_photo(create_seven(), rng, [name]))
        for name in camera.DEGRADATIONS
    ]
    paths = save_images([write_text("3"), create_seven(), *photos], "bmp")
    samples, errors = read_images(paths)
    assert (samples.shape, samples.image_mode, errors) == ((28, 28), "handwriting", {})
    assert_array_equal(samples.inputs, [to_mnist(open_image(path)).ravel() for path in paths])


@pytest.mark.parametrize(
    ("sizes", "modes", "shape", "image_mode"),
    [
        ([(200, 200), (90, 100), (300, 280)], ["RGB", "L", "P"], (32, 32, 3), "color"),
        ([(400, 100)] * 3, ["L", "L", "I"], (16, 64), "gray"),
        ([(40, 30)] * 3, ["RGBA"] * 3, (30, 40, 3), "color"),
    ],
)
def test_the_shape_follows_the_photos(save_images, sizes, modes, shape, image_mode):
    images = [create_photo(*arguments) for arguments in zip(sizes, modes, range(3), strict=True)]
    samples, _ = read_images(save_images(images, "tiff"))
    assert (samples.shape, samples.image_mode) == (shape, image_mode)
    assert samples.inputs.shape == (3, np.prod(shape))


def test_solid_objects_on_white_keep_their_color(save_images):
    images = [Image.new("RGB", (100, 100), "white") for _ in range(2)]
    for image, color in zip(images, ("red", "blue"), strict=True):
        ImageDraw.Draw(image).polygon((10, 90, 50, 10, 90, 90), color)
    samples, _ = read_images(save_images(images))
    assert_array_equal(samples.inputs.reshape(2, 32, 32, 3)[:, 20, 16], [(255, 0, 0), (0, 0, 255)])


def test_a_models_conversion_applies_to_any_image(save_images):
    photo = create_photo((640, 480))
    samples, _ = read_images(save_images([photo], "jpg"), shape=(12, 20), image_mode="gray")
    expected = photo.convert("L").resize((20, 12), Image.Resampling.BILINEAR)
    assert_allclose(samples.inputs.reshape(12, 20), expected, atol=8)


def test_a_model_trained_on_arrays_takes_its_own_images_and_scans(save_images):
    solid = ImageOps.expand(create_photo((26, 26), "L"), 1)
    samples, _ = read_images(save_images([solid, write_text("3")]), shape=(784,))
    assert_array_equal(samples.inputs.reshape(2, 28, 28), [solid, to_mnist(write_text("3"))])


def test_broken_files_are_reported_and_the_rest_keep_their_order(save_images):
    paths = save_images([Image.new("L", (8, 8), level) for level in range(100)])
    paths[0].write_text("<html>")
    paths[50].unlink()
    calls = []
    samples, errors = read_images(paths, progress=lambda *counts: calls.append(counts))
    assert samples.inputs[:, 0].tolist() == [*range(1, 50), *range(51, 100)]
    assert list(errors) == [paths[0], paths[50]]
    assert all(str(path) in message for path, message in errors.items())
    assert calls[-1] == (100, 100)
    assert len(read_images(paths[:1])[0]) == 0


def test_a_model_for_tables_is_refused(save_images):
    with pytest.raises(NunnError, match="takes 4 inputs, not an image"):
        read_images(save_images([create_seven()]), shape=(4,))
