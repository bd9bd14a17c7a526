import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw, ImageFont, ImageOps

from nunn.data.pictures import open_image, to_mnist
from tests.ocr.camera import DEGRADATIONS, simulate_photo
from tests.ocr.support import create_seven, get_test_samples, read_digit, save_and_reopen


def compute_similarity(image, clean):
    """The cosine between two normalized images, maximized over shifts of one pixel."""
    actual, expected = to_mnist(image).astype(float), to_mnist(clean).astype(float)
    shifts = [(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)]
    overlap = max((np.roll(actual, shift, (0, 1)) * expected).sum() for shift in shifts)
    return overlap / np.linalg.norm(actual) / np.linalg.norm(expected)


def matches_seven(image):
    return read_digit(image) == 7 and compute_similarity(image, create_seven()) > 0.85


def create_page(size=140, margin=80):
    return ImageOps.expand(ImageOps.invert(create_seven(size)), margin, 255)


def crop_to_ink(image):
    return image.crop(image.getbbox())


def draw_polyline(points, size, width):
    image = Image.new("L", (size, size), 255)
    ImageDraw.Draw(image).line([(x * size, y * size) for x, y in points], 0, width)
    return image


def test_mnist_images_pass_unchanged():
    for pixels in get_test_samples().inputs.reshape(-1, 28, 28):
        assert_array_equal(to_mnist(Image.fromarray(pixels)), pixels)
    assert_array_equal(to_mnist(ImageOps.invert(create_seven()).convert("RGB")), create_seven())


@given(st.integers(28, 300), st.integers(0, 300), st.integers(0, 300), st.booleans())
def test_the_ink_is_20_pixels_long_and_centred_by_mass(size, left, top, dark_ink):
    canvas = Image.new("L", (640, 600))
    canvas.paste(create_seven(size), (left, top))
    pixels = to_mnist(ImageOps.invert(canvas) if dark_ink else canvas)
    positions = np.argwhere(pixels)
    assert np.ptp(positions, axis=0).max() + 1 == 20
    assert_allclose(np.average(positions, 0, pixels[pixels > 0]), [14, 14], atol=0.5)


@pytest.mark.parametrize("size", [28, 100, 1000, 3000])
@pytest.mark.parametrize("corner", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_a_small_digit_in_a_corner(size, corner):
    canvas, digit = Image.new("L", (size, size)), crop_to_ink(create_seven())
    canvas.paste(digit, (corner[0] * (size - digit.width), corner[1] * (size - digit.height)))
    assert matches_seven(canvas)
    assert matches_seven(ImageOps.invert(canvas))


@pytest.mark.parametrize("size", [28, 280])
def test_cropped_tight(size):
    assert matches_seven(crop_to_ink(create_seven(size)))
    assert matches_seven(ImageOps.invert(crop_to_ink(create_seven(size))))


@pytest.mark.parametrize("digit", range(10))
def test_bold_print_cropped_tight(digit):
    image = Image.new("L", (200, 200))
    ImageDraw.Draw(image).text(
        (50, 20), str(digit), 255, ImageFont.load_default(120), stroke_width=4
    )
    assert (
        read_digit(crop_to_ink(image)) == read_digit(ImageOps.invert(crop_to_ink(image))) == digit
    )


@pytest.mark.parametrize(("size", "line_darkness"), [(400, 40), (2400, 90)])
def test_a_12_megapixel_photo(size, line_darkness):
    coverage = Image.new("L", (4000, 3000))
    coverage.paste(create_seven(size), (900, 300))
    ImageDraw.Draw(coverage).ellipse((3800, 2800, 3825, 2825), 255)
    page = np.tile(np.linspace(120, 220, 4000, dtype=np.float32), (3000, 1))
    page[np.arange(3000) % 150 < 4] -= line_darkness
    page += (25 - page) * (np.asarray(coverage) / np.float32(255))
    page += 8 * np.random.default_rng(0).standard_normal(page.shape, np.float32)
    photo = Image.fromarray(page.clip(0, 255).astype(np.uint8))
    assert matches_seven(photo)
    assert matches_seven(save_and_reopen(photo, "JPEG"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("degradation", DEGRADATIONS)
def test_photos(degradation, seed):
    photo = open_image(simulate_photo(create_seven(), np.random.default_rng(seed), [degradation]))
    assert matches_seven(photo)


def test_chalk_on_a_board():
    photo = open_image(simulate_photo(create_seven(), np.random.default_rng(0)))
    assert matches_seven(ImageOps.invert(photo))


@pytest.mark.parametrize("color", ["yellow", "red", "skyblue", "#e0e0e0"])
def test_colored_ink(color):
    assert matches_seven(ImageOps.colorize(create_seven(140), "white", color))


@pytest.mark.parametrize(
    "lines",
    [
        [(1, 1, 298, 1, 298, 298, 1, 298, 1, 1)],
        [(50, 50, 250, 50, 250, 250, 50, 250, 50, 50)],
        [(10, 230, 290, 228)],
        [(0, y, 300, y + 10) for y in range(20, 300, 45)],
        [(0, 0, 0, 300)],
    ],
    ids=["frame", "box", "underline", "ruled", "edge"],
)
def test_printed_lines_as_black_as_the_ink(lines):
    image = create_page()
    for line in lines:
        ImageDraw.Draw(image).line(line, 0, 2)
    assert matches_seven(image)


def test_a_sheet_with_black_around_it():
    assert matches_seven(ImageOps.pad(create_page(), (600, 300), color=0))
    assert read_digit(create_page().rotate(8, expand=True)) == 7


def test_pencil_among_black_specks():
    image = create_page().point(lambda level: 205 + level * 50 // 255)
    for x, y in [(20, 30), (270, 140), (100, 280)]:
        ImageDraw.Draw(image).ellipse((x, y, x + 4, y + 4), 0)
    assert matches_seven(image)


def test_a_broken_stroke_stays_whole():
    image = create_page()
    for y in (150, 175):
        ImageDraw.Draw(image).line((0, y, 300, y), 255, 6)
    assert matches_seven(image)


@pytest.mark.parametrize("width", [1, 2])
def test_a_hairline_survives(width):
    image = draw_polyline([(0.25, 0.15), (0.75, 0.15), (0.4, 0.9)], 1000, width)
    assert read_digit(image) == 7
    assert np.count_nonzero(to_mnist(image) > 128) > 40


@pytest.mark.parametrize("size", [28, 100, 1000])
@pytest.mark.parametrize(("top", "bottom"), [(0.2, 0.8), (0.05, 0.95), (0, 1)])
def test_a_thin_upright_line_is_a_1(size, top, bottom):
    image = draw_polyline([(0.4, top), (0.4, bottom)], size, 2)
    assert read_digit(image) == 1
    assert np.count_nonzero(to_mnist(image).any(axis=0)) <= 4


@pytest.mark.parametrize("size", [(1, 1), (28, 28), (500, 3), (640, 480)])
@pytest.mark.parametrize("color", ["white", "black", "grey", (0, 0, 0, 0)])
def test_a_plain_image_has_no_ink(size, color):
    assert to_mnist(Image.new("RGBA", size, color)) is None


@pytest.mark.parametrize("size", [28, 100, 1000])
@pytest.mark.parametrize(("paper", "noise"), [(200, 1), (200, 10), (252, 4), (2, 4)])
def test_noise_is_no_ink(size, paper, noise):
    gray = np.random.default_rng(0).normal(paper, noise, (size, size))
    assert to_mnist(Image.fromarray(gray.clip(0, 255).astype(np.uint8))) is None


@pytest.mark.parametrize("degradation", DEGRADATIONS)
def test_a_photo_of_bare_paper_has_no_ink(degradation):
    photo = simulate_photo(Image.new("L", (1, 1)), np.random.default_rng(0), [degradation])
    assert to_mnist(open_image(photo)) is None


@given(st.integers(1, 200), st.integers(1, 200), st.integers(1, 40), st.integers(0, 99))
def test_any_image_gives_an_image_or_none(width, height, block_count, seed):
    rng = np.random.default_rng(seed)
    blocks = rng.choice(rng.integers(256, size=3, dtype=np.uint8), (block_count, block_count))
    pixels = to_mnist(Image.fromarray(blocks).resize((width, height), Image.Resampling.NEAREST))
    assert pixels is None or (pixels.shape, pixels.dtype, pixels.any()) == (
        (28, 28),
        np.uint8,
        True,
    )
