import io
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw, ImageOps

from nunn.core.network import Network
from nunn.errors import NunnError
from nunn.lab.active_model import ActiveModel
from nunn.lab.serialization import encode_image
from nunn.ocr import read_number
from tests.lab.support import (
    DIGITS,
    SEVEN,
    compute_activations,
    create_model,
    decode_image,
    encode_png,
)


def draw_seven(level=255):
    canvas = Image.new("L", (280, 280))
    ImageDraw.Draw(canvas).line([60, 50, 210, 50, 120, 240], level, 18)
    return canvas


def test_a_drawing_gets_the_shared_preprocessing_and_the_cores_outputs(lab):
    inference = lab.post("predict/canvas", encode_png(draw_seven()))
    pixels = read_number(draw_seven()).characters[0].pixels
    expected = compute_activations(lab.state.active.model.network, pixels.reshape(1, -1))[-1][0]
    assert inference["prediction"] == "7"
    assert_array_equal(decode_image(inference["input"]), pixels)
    assert_allclose([output["value"] for output in inference["outputs"]], expected, rtol=1e-6)


@pytest.mark.parametrize("level", [26, 128])
def test_a_faint_brush_gives_a_faint_input(lab, level):
    inference = lab.post("predict/canvas", encode_png(draw_seven(level)))
    assert_allclose(
        decode_image(inference["input"]),
        read_number(draw_seven()).characters[0].pixels * (level / 255),
        atol=0.51,
    )


@pytest.mark.parametrize("level", [255, 200])
def test_a_number_is_read_as_the_library_reads_it(lab, level):
    canvas = Image.new("L", (280, 280))
    draw = ImageDraw.Draw(canvas)
    draw.line([40, 30, 40, 110], level, 9)
    draw.ellipse([75, 30, 125, 110], None, level, 9)
    draw.line([40, 160, 100, 160, 65, 245], level, 9)
    inference = lab.post("predict/canvas", encode_png(canvas))
    assert inference["text"] == read_number(canvas).text == "10 7"
    assert [character["prediction"] for character in inference["characters"]] == ["1", "0", "7"]
    assert (inference["prediction"], inference["input"]) == (
        "7",
        inference["characters"][2]["input"],
    )


def test_no_ink_is_no_digit(lab):
    inference = lab.post("predict/canvas", encode_png(draw_seven(0)))
    assert inference["prediction"] is None
    assert [output["value"] for output in inference["outputs"]] == [0] * 10
    assert not any(level for column in inference["columns"] for level in column["levels"])


def test_links_and_levels_are_those_of_the_drawn_neurons(lab):
    model = create_model(hidden_layers=[40, 7])
    lab.state.active = ActiveModel(model, "model")
    inference = lab.post("predict/input", encode_image(SEVEN))
    outputs = compute_activations(model.network, SEVEN.reshape(1, -1))
    drawn = [np.arange(784), *(np.array(column["neurons"]) for column in inference["columns"])]
    assert [len(neurons) for neurons in drawn] == [784, 16, 7, 10]
    for index, (layer, links) in enumerate(
        zip(model.network.layers, inference["links"], strict=True)
    ):
        sources, targets = drawn[index][links["sources"]], drawn[index + 1][links["targets"]]
        weights = layer.weights[targets, sources]
        contributions = abs(weights * outputs[index][0, sources])
        assert_allclose(links["weights"], 100 * weights / abs(weights).max(), atol=0.51)
        assert_allclose(
            links["contributions"], 100 * contributions / contributions.max(), atol=0.51
        )
        assert_allclose(
            inference["columns"][index]["levels"], outputs[index + 1][0, drawn[index + 1]]
        )


def test_a_sample_is_a_test_digit_of_its_class(lab):
    pixels = decode_image(lab.post("sample", "4"))
    assert DIGITS.labels[(DIGITS.inputs == pixels.ravel()).all(axis=1)].tolist() == [4]


def test_an_image_is_read_and_a_broken_one_is_named(lab):
    file = io.BytesIO()
    ImageOps.invert(draw_seven()).resize((900, 900)).save(file, "JPEG")
    assert lab.send("predict/image", data=file.getvalue()).json["prediction"] == "7"
    error = lab.send("predict/image?name=notes.txt", data=b"notes").json["error"]
    assert error.startswith("notes.txt: not an image")


@pytest.mark.parametrize(
    ("options", "bars"),
    [
        ({"class_count": 47}, 10),
        ({"class_count": 2, "topology": (784, 20, 1)}, 2),
        ({"hidden_layers": []}, 10),
        ({"hidden_layers": [3] * 30, "activation": "tanh"}, 10),
    ],
)
def test_any_shape_of_model_shows_its_prediction(lab, options, bars):
    lab.state.active = ActiveModel(create_model(**options), "model")
    inference = lab.post("predict/input", encode_image(SEVEN))
    assert len(inference["outputs"]) == bars
    assert (
        max(inference["outputs"], key=lambda bar: bar["value"])["name"] == inference["prediction"]
    )
    last = len(inference["columns"])
    assert lab.post("inspect", input=encode_image(SEVEN), layer=last)["rank"] == 1


def test_a_model_that_overflows_is_refused():
    model = create_model(activation="linear", output_activation="linear")
    layers = (replace(layer, weights=layer.weights * 1e30) for layer in model.network.layers)
    with pytest.raises(NunnError, match=r"huge\.json overflow"):
        ActiveModel(replace(model, network=Network(tuple(layers))), "huge.json")
