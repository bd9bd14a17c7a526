from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw, ImageOps

import nunn
from nunn.data.pictures import open_image
from nunn.errors import NunnError, SettingsError
from nunn.ocr import BUNDLED_MODEL, read_number
from tests.ocr import camera
from tests.ocr.support import get_test_samples, save_and_reopen, write_text

CASES = sorted(Path(__file__).with_name("cases").glob("*/*.png"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_the_reading_starts_the_files_name(path):
    assert read_number(path).text == path.stem.split("_")[0]


@settings(max_examples=25)
@given(st.text("0123456789", min_size=1, max_size=9), st.integers(0, 60), st.booleans())
def test_any_printed_number_with_any_margin(text, margin, is_inverted):
    ink = ImageOps.invert(write_text(text))
    image = ImageOps.expand(ink.crop(ink.getbbox()), margin + 3)
    assert read_number(image if is_inverted else ImageOps.invert(image)).text == text


@pytest.mark.parametrize("angle", [0, -8, 12, -25])
def test_tilted_lines_are_read_in_order(angle):
    image = write_text("0172  345\n98\n6  27  50").rotate(
        angle, Image.Resampling.BICUBIC, True, fillcolor=255
    )
    assert read_number(image).text == "0172 345 98 6 27 50"


@pytest.mark.parametrize("text", ["3\n5", "12\n34", "309\n575\n476"])
def test_a_block_of_digits_is_not_one_mark(text):
    assert read_number(write_text(text)).text == text.replace("\n", " ")


@pytest.mark.parametrize(
    ("text", "expected"), [("555-0123", "555 0123"), ("3.25", "3 25"), ("12 34", "12 34")]
)
def test_dashes_points_and_spaces_separate_numbers(text, expected):
    assert read_number(write_text(text)).text == expected


@pytest.mark.parametrize("text", ["20", "385", "6049"])
def test_digits_that_touch(text):
    assert read_number(write_text(text, pitch=28)).text == text


@pytest.mark.parametrize("gap", [0, 10], ids=["comb", "boxes"])
@pytest.mark.parametrize("text", ["10718", "11   "])
def test_a_forms_boxes_are_no_digits(text, gap):
    image = write_text(text, pitch=70)
    for left in range(40, 390, 70):
        ImageDraw.Draw(image).rectangle((left, 45, left + 71 - gap, 125), outline=0, width=2)
    assert read_number(image).text == text.strip()


@pytest.mark.parametrize("seed", range(3))
def test_a_forms_boxes_in_a_noisy_photo(seed):
    ink = ImageOps.invert(write_text("20735", pitch=80))
    for left in range(40, 440, 80):
        ImageDraw.Draw(ink).rectangle((left, 35, left + 80, 135), outline=200, width=2)
    photo = camera.simulate_photo(ink, np.random.default_rng(seed), ["dim"], extent=(0.6, 0.7))
    assert read_number(open_image(photo)).text == "20735"


def test_a_number_on_a_line():
    image = ImageOps.expand(write_text("2719"), 300, 255)
    ImageDraw.Draw(image).line((320, 408, 520, 408), 0, 2)
    assert read_number(image).text == "2719"


@pytest.mark.parametrize("degradation", camera.DEGRADATIONS)
def test_photos(degradation):
    ink = ImageOps.invert(write_text("41 709\n8253"))
    photo = camera.simulate_photo(ink, np.random.default_rng(1), [degradation], extent=(0.6, 0.7))
    assert read_number(open_image(photo)).text == "41 709 8253"


@pytest.mark.parametrize("letter", "AEFHKMX")
def test_a_letter_is_unknown(letter):
    reading = read_number(write_text(f"4{letter}2", pitch=56))
    assert (reading.text, reading.confidence) == ("4?2", 0)


def test_a_scribble_is_unknown():
    image = Image.new("L", (200, 200), 255)
    ImageDraw.Draw(image).line(np.random.default_rng(0).uniform(40, 160, 40).tolist(), 0, 3)
    assert read_number(image).text == "?"


def test_boxes_are_in_the_files_pixels_even_if_it_is_decoded_smaller():
    page = Image.new("L", (4000, 3000), 255)
    page.paste(write_text("7", pitch=300, size=400), (2500, 900))
    (character,) = read_number(save_and_reopen(page, "JPEG")).characters
    assert_allclose(character.box, ImageOps.invert(page).getbbox(), atol=12)


def test_the_outputs_are_the_models_for_the_reported_pixels():
    model = nunn.load(BUNDLED_MODEL)
    for character in read_number(write_text("385", pitch=28), model).characters:
        assert_allclose(
            list(character.outputs.values()), model.outputs(character.pixels), atol=1e-5
        )


def test_mnist_images_get_the_models_own_prediction():
    inputs = get_test_samples().inputs[:300]
    expected = nunn.load(BUNDLED_MODEL).predict(inputs)
    actual = [read_number(Image.fromarray(row.reshape(28, 28))).text for row in inputs]
    assert actual == list(map(str, expected))


def test_digit_count_joins_or_splits():
    image = write_text("385", pitch=28)
    for count in (1, 2, 3, 4):
        assert len(read_number(image, digit_count=count).characters) == count
    assert read_number(write_text("1"), digit_count=9).confidence == 0
    with pytest.raises(SettingsError, match="digit_count"):
        read_number(image, digit_count=0)


def test_an_image_with_too_many_strokes_is_refused():
    image = Image.fromarray(np.tile(np.asarray(write_text("7", 12, 12, 0)), (75, 75)))
    with pytest.raises(NunnError, match="strokes; crop"):
        read_number(image)


@settings(max_examples=25)
@given(
    st.integers(1, 200),
    st.integers(1, 200),
    st.integers(1, 25),
    st.integers(0, 99),
    st.none() | st.integers(1, 3),
)
def test_any_image_gives_boxes_inside_it(width, height, block_count, seed, digit_count):
    rng = np.random.default_rng(seed)
    blocks = rng.choice(rng.integers(256, size=3, dtype=np.uint8), (block_count, block_count))
    image = Image.fromarray(blocks).resize((width, height), Image.Resampling.NEAREST)
    reading = read_number(image, digit_count=digit_count)
    assert len((reading.text or "").replace(" ", "")) == len(reading.characters)
    for left, top, right, bottom in (character.box for character in reading.characters):
        assert 0 <= left < right <= width and 0 <= top < bottom <= height


def test_hairlines_beside_a_thick_digit_are_no_ones():
    image = ImageOps.expand(write_text("8", pitch=160, size=160), 150, 255)
    _, top, right, bottom = ImageOps.invert(image).getbbox()
    for x in (right + 60, right + 120):
        ImageDraw.Draw(image).line((x, top, x, bottom), 0, 3)
    assert read_number(image).text == "8"
