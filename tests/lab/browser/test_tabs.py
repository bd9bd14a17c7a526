"""The Draw, One neuron, Inspect and Backpropagation tabs, and the page's shell."""

import re

import numpy as np
import pytest
from PIL import Image, ImageOps

from nunn.core.activations import ACTIVATIONS
from nunn.formats.model_file import load_model
from nunn.ocr import BUNDLED_MODEL, read_number
from tests.lab.browser.support import (
    ANGLED_SEVEN,
    ONE,
    draw_strokes,
    get_pixels,
    to_page_coordinates,
)
from tests.lab.support import SEVEN, compute_activations, launch_lab
from tests.ocr.handwriting import TABLET_SIZE, load_pen_digits


def test_real_pen_strokes_are_read(open_tab, expect, real_data):
    page, samples = open_tab("draw"), load_pen_digits(real_data, held_out=False)
    model, predictions = load_model(BUNDLED_MODEL), []
    for digit in range(10):
        strokes = next(strokes for strokes, label in samples if label == digit)
        page.click("#clear")
        expect(page.locator("#confidence")).to_have_text("no ink")
        fractions = [(stroke * [1, -1] + [0, TABLET_SIZE]) / TABLET_SIZE for stroke in strokes]
        draw_strokes(page, fractions, "pen")
        pixels = read_number(Image.fromarray(get_pixels(page, "#pad"))).characters[-1].pixels
        values = [
            f"{value:.3f}"
            for value in compute_activations(model.network, pixels.reshape(1, -1))[-1][0]
        ]
        expect(page.locator("#outputs data")).to_have_text(values)
        predictions.append(page.inner_text("#prediction"))
    assert sum(prediction == str(digit) for digit, prediction in enumerate(predictions)) >= 9
    expect(page.locator("#outputs b")).to_have_text(list("0123456789"))
    assert get_pixels(page, "#network-input").shape == (28, 28, 3)
    red, _, blue = get_pixels(page, "#network").astype(int).transpose(2, 0, 1)
    assert (red - blue > 100).any() and (blue - red > 100).any()


def test_the_pad_predicts_during_a_stroke_and_undo_removes_it(open_tab, expect):
    page = open_tab("draw")
    [[top, _, bottom]] = to_page_coordinates(page, ONE)
    page.mouse.move(*top)
    page.mouse.down()
    page.mouse.move(*bottom)
    expect(page.locator("#prediction")).to_have_text("1")
    page.mouse.up()
    page.click("#undo")
    expect(page.locator("#confidence")).to_have_text("no ink")


def test_touch_with_a_wide_faint_brush(open_tab, expect):
    page = open_tab("draw", has_touch=True, viewport={"width": 375, "height": 740})
    page.fill("#brush", "30")
    page.fill("#intensity", "60")
    draw_strokes(page, ANGLED_SEVEN, "touch")
    expect(page.locator("#pad-prediction")).to_have_text("7")
    assert get_pixels(page, "#network-input").max() == 153
    assert np.count_nonzero(get_pixels(page, "#pad")[:100, 100, 0] > 76) == pytest.approx(30, abs=1)
    page.fill("#brush", "14")
    with page.expect_request(lambda request: '"intensity":"100"' in (request.post_data or "")):
        page.fill("#intensity", "100")


def test_the_keyboard_draws_and_changes_tabs(open_tab, expect):
    page = open_tab("draw")
    page.focus("#pad")
    for key in ["Space", *["ArrowDown"] * 12, "Space"]:
        page.keyboard.press(key)
    expect(page.locator("#prediction")).to_have_text("1")
    page.press("#tab-draw", "ArrowLeft")
    expect(page.locator("#train")).to_be_visible()
    expect(page.locator("#tab-train")).to_be_focused()


@pytest.fixture
def seven_path(tmp_path):
    ImageOps.invert(Image.fromarray(SEVEN)).resize((300, 300)).save(tmp_path / "seven.png")
    return tmp_path / "seven.png"


def test_a_dropped_file_is_read(open_tab, expect, seven_path):
    page = open_tab("neuron")
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(seven_path)], "dragOperationsMask": 1}
    for name in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": name, "x": 200, "y": 300, "data": data})
    expect(page.locator("#prediction")).to_have_text("7")
    expect(page.locator("#draw")).to_be_visible()
    page.set_input_files("#image-file", {"name": "<b>.png", "mimeType": "a/b", "buffer": b"no"})
    expect(page.locator("#notice")).to_contain_text("<b>.png: not an image")
    page.click("#clear")
    expect(page.locator("#notice")).to_be_hidden()


def test_a_pasted_image_is_read(open_tab, expect, seven_path):
    page = open_tab("draw", permissions=["clipboard-read", "clipboard-write"])
    copy_script = """bytes => navigator.clipboard.write([
        new ClipboardItem({ "image/png": new Blob([new Uint8Array(bytes)], { type: "image/png" }) })
    ])"""
    page.evaluate(copy_script, list(seven_path.read_bytes()))
    page.keyboard.press("ControlOrMeta+v")
    expect(page.locator("#prediction")).to_have_text("7")


def test_a_number_is_read_and_each_character_can_be_shown(open_tab, expect):
    page = open_tab("draw")
    draw_strokes(page, [[(0.1, 0.3), (0.45, 0.3), (0.25, 0.75)], [(0.7, 0.3), (0.7, 0.75)]])
    expect(page.locator("#prediction")).to_have_text("71")
    expect(page.locator("#outputs .highlighted b")).to_have_text("1")
    page.locator("#characters button").first.click()
    expect(page.locator("#outputs .highlighted b")).to_have_text("7")
    expect(page.locator("#prediction")).to_have_text("71")


def test_undo_restores_a_samples_own_input(open_tab, expect):
    page = open_tab("draw")
    expect(page.locator("#outputs data")).to_have_count(10)
    page.click("#draw .samples >> text=3")
    expect(page.locator("#pad-hint")).to_be_hidden()
    outputs, pixels = (
        page.locator("#outputs data").all_inner_texts(),
        get_pixels(page, "#network-input"),
    )
    draw_strokes(page, ONE)
    page.click("#clear")
    expect(page.locator("#pad-hint")).to_be_visible()
    page.click("#undo", click_count=2)
    expect(page.locator("#outputs data")).to_have_text(outputs)
    assert np.array_equal(get_pixels(page, "#network-input"), pixels)


@pytest.mark.parametrize(("width", "height"), [(1100, 700), (768, 1024), (375, 667)])
def test_the_pad_and_the_network_are_in_view_together(open_tab, expect, width, height):
    page = open_tab("draw", viewport={"width": width, "height": height})
    for selector in ("#pad", "#network"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
        assert page.locator(selector).bounding_box()["height"] > 180


def test_inspect_leaves_the_pad_blank_and_refuses_a_missing_neuron(open_tab, expect):
    page = open_tab("draw")
    page.click("#tab-inspect")
    expect(page.locator("#inspected")).to_contain_text("Hidden 1")
    assert get_pixels(page, "#inspect-input").any() and not get_pixels(page, "#pad").any()
    page.fill("#neuron-number", "")
    page.locator("#neuron-number").press_sequentially("5000")
    expect(page.locator("#neuron-error")).to_contain_text("This layer has neurons 0 to")
    expect(page.locator("#inspected")).to_be_hidden()
    page.fill("#neuron-number", "51")
    expect(page.get_by_role("heading", name="neuron 51 ")).to_be_visible()


def test_an_iris_link_takes_a_click_beside_its_line(open_tab, expect):
    page = open_tab("backprop")
    expect(page.locator("#trace-subtitle")).to_contain_text("hidden 2.1")
    box = page.locator("#iris-network .link").first.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 - 5)
    expect(page.locator("#trace-subtitle")).to_contain_text("from sepal length")


def test_windows_keep_each_others_preferences_and_show_that_the_server_stopped(
    open_tab, expect, tmp_path
):
    with launch_lab(tmp_path, "--no_browser") as lab:
        page, second_page = open_tab("draw", url=lab.url), open_tab("train", url=lab.url)
        with page.expect_response("**/preferences"):
            page.click("#theme")
        with second_page.expect_response("**/preferences"):
            second_page.fill("[name=epochs]", "7")
        draw_strokes(page, ANGLED_SEVEN)
        expect(page.locator("#prediction")).to_have_text("7")
    draw_strokes(page, ONE)
    expect(page.locator("#confidence")).to_have_text("no prediction")
    expect(page.locator("#outputs data")).to_have_count(0)
    page.click("#clear")
    expect(page.locator("#offline-banner")).to_be_visible()
    with launch_lab(tmp_path, "--no_browser") as lab:
        page = open_tab("train", url=lab.url)
        expect(page.locator("[name=epochs]")).to_have_value("7")
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_one_neuron(open_tab, expect):
    page = open_tab("neuron")
    for slider, value in {"x1": "1", "x2": "2", "w1": "0.5", "w2": "-1", "b": "0.25"}.items():
        page.fill(f"#{slider}", value)
    expect(page.locator("#calculation")).to_contain_text("0.5000 + (−2.0000) + 0.25 = −1.2500")
    expect(page.locator("#binary-softmax")).to_contain_text(
        "(0.2227, 0.7773) and sigmoid(−1.250) = 0.2227"
    )
    expect(page.locator("#activations .dot")).to_have_count(len(ACTIVATIONS))
    page.check("[value=tanh]")
    expect(page.locator("#calculation")).to_contain_text("tanh(−1.2500) = −0.8483")
    page.click("text='AND'")
    expect(page.locator("#calculation")).to_contain_text("tanh(3.0000)")


def test_inspect(open_tab, expect):
    page = open_tab("draw")
    draw_strokes(page, ANGLED_SEVEN)
    expect(page.locator("#prediction")).to_have_text("7")
    page.click("#tab-inspect")
    expect(page.locator("#response-rank")).to_contain_text("1 of")
    page.click("#grid", position={"x": 3, "y": 3})
    expect(page.locator("#inspected")).to_contain_text("Hidden 1, neuron 0")
    page.press("#grid", "ArrowRight")
    expect(page.locator("#neuron-number")).to_have_value("1")
    page.get_by_role("radio", name="Output").check()
    expect(page.locator("#inspected")).to_have_text("The output neuron for 7")
    note = page.inner_text("#attribution-note")
    total, blank, activation = map(float, re.findall(r"\d\.\d{3}", note))
    assert total == pytest.approx(activation - blank, abs=0.002) and total > 0.5
    red, _, blue = get_pixels(page, "#attribution").astype(int).transpose(2, 0, 1)
    assert (red - blue > 50).sum() > (blue - red > 50).sum()
    expect(page.locator("#class-means .highlighted b")).to_have_text("7")
    assert np.array_equal(get_pixels(page, "#inspect-input"), get_pixels(page, "#network-input"))


def test_backpropagation(open_tab, expect):
    page = open_tab("backprop")
    page.select_option("#flower", "0")
    expect(page.locator("#measure-0-value")).to_have_text("5.1 cm")
    expect(page.locator("#landscape-title")).to_contain_text("setosa")
    page.get_by_role("button", name="hidden 1.2").press("Enter")
    page.get_by_role("radio", name="petal width").check()
    expect(page.locator("#trace-subtitle")).to_contain_text("from petal width")
    expect(page.locator("#trace li", has_text="next layer").locator("b")).to_have_text(
        re.compile(r"(.+×.+ \+ ){3}.+ = ")
    )
    predicted = page.locator("#trace mark").last.inner_text()
    assert not page.locator("#trace b").last.inner_text().startswith(f"{predicted} ")
    page.click("#step")
    expect(page.locator("#iris-iteration")).to_have_text("1")
    expect(page.locator("#neuron-weights tr:has(:checked) td").nth(1)).to_have_text(
        f"{float(predicted.replace('−', '-')):.4f}".replace("-", "−")
    )
    expect(open_tab("backprop").locator("#iris-iteration")).to_have_text("0")
    page.bring_to_front()

    page.fill("#speed", "21")
    page.click("#run")
    expect(page.locator("#iris-accuracy")).to_have_text(re.compile(r"9[5-9]"))
    expect(page.locator("#iris-prediction")).to_contain_text("✓ setosa")
    page.click("#reset")
    expect(page.locator("#iris-iteration")).to_have_text("0")
    expect(page.locator("#run")).to_have_text("Run")
    page.fill("#measure-2", "6.9")
    expect(page.locator("#flower")).to_have_value("")
    expect(page.locator("#iris-network .value").nth(2)).to_have_text("1.00")


def test_every_tab_fits_a_phone_and_names_its_controls(open_tab, expect):
    page = open_tab("draw", viewport={"width": 360, "height": 740}, color_scheme="dark")
    last_drawn = {"draw": "#outputs b", "neuron": "#plane svg", "inspect": "#class-means b"}
    last_drawn |= {"backprop": "#landscape svg", "train": "#loss-chart svg"}
    for tab, last in last_drawn.items():
        page.click(f"#tab-{tab}")
        page.wait_for_selector(last)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        outline = page.locator("body").aria_snapshot()
        assert not re.search(
            r"- (button|slider|textbox|combobox|radio|spinbutton)(:|$| \[)", outline, re.M
        )
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 34)")
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(241, 243, 248)")
