"""The Train tab and the choice of model. Each test has its own lab, without earlier runs."""

import re

import pytest
from PIL import Image

from nunn.core.presets import PRESETS
from nunn.formats.model_file import load_model, save_model
from tests.lab.browser.support import get_pixels
from tests.lab.support import ENDLESS_OPTIONS, QUICK_OPTIONS, create_model, launch_lab, write_table


@pytest.fixture
def lab_url(tmp_path):
    with launch_lab(tmp_path / "home", "--no_browser") as lab:
        yield lab.url


def start_run(page, overrides):
    page.locator("#settings details").evaluate("details => details.open = true")
    for name, text in overrides.items():
        page.fill(f"[name={name}]", text)
    page.click("#start")


def get_heading(page):
    return page.locator("h2:has(#run-state)")


def test_the_form_follows_the_settings_and_keeps_what_was_typed(open_tab, expect):
    page = open_tab("train")
    page.select_option("[name=optimizer]", "adam")
    expect(page.locator("[name=learning_rate]")).to_have_value("0.001")
    page.fill("[name=momentum]", "0.25")
    page.fill("[name=hidden_layers]", "1,024")
    expect(page.locator("#form-error")).to_contain_text("“Hidden layers” 1,024 is ambiguous")
    page.fill("[name=hidden_layers]", "1024")
    expect(page.locator("#form-error")).to_be_hidden()
    page.select_option("[name=preset]", "fast")
    expect(page.locator("[name=epochs]")).to_have_value(str(PRESETS["fast"]["epochs"]))
    expect(page.locator("[name=hidden_layers]")).to_have_value("1024")

    page.get_by_label("Reset Preset").click()
    with page.expect_response(lambda r: "preferences" in r.url and "active" in r.request.post_data):
        page.select_option("#start-from", "active")
    page.reload()
    expect(page.locator("#start-from")).to_have_value("active")
    expect(page.locator("[name=hidden_layers]")).to_be_disabled()
    expect(page.locator("[name=momentum]")).to_have_value("0.25")
    expect(page.locator("#form-error")).to_be_hidden()
    page.select_option("#start-from", "new")
    expect(page.locator("[name=hidden_layers]")).to_have_value("1024")
    page.click("#defaults")
    expect(page.locator("[name=momentum]")).to_have_value("0.5")


def test_the_matrix_takes_clicks_during_training_and_opens_its_own_model(open_tab, expect):
    page = open_tab("train")
    start_run(page, ENDLESS_OPTIONS)
    expect(page.locator("#error-chart .legend")).to_contain_text(["train", "test"])
    expect(page.locator("#confusion .correct")).to_have_count(10)
    page.locator("#confusion").scroll_into_view_if_needed()
    box = page.evaluate("""document.querySelector("[data-key='1-1']").getBoundingClientRect()""")
    page.mouse.move(box["x"] + 9, box["y"] + 9)
    page.mouse.down()
    for _ in range(2):  # Hold the button while the matrix is updated.
        expect(page.locator("#evaluation-note")).not_to_have_text(
            page.inner_text("#evaluation-note")
        )
    page.mouse.up()
    expect(page.locator("#cell-title")).to_contain_text("1 predicted as 1")

    page.click("#stop")
    expect(get_heading(page)).to_have_text("Run 1: Stopped")
    epoch = re.search(r"epoch ([\d,]+)", page.inner_text("#kept"))[1]
    expect(page.locator("#evaluation-note")).to_contain_text(f"Epoch {epoch},")
    error_cell = page.locator("#confusion .incorrect").first
    expected, predicted = error_cell.get_attribute("data-key").split("-")
    error_cell.click()
    expect(page.locator("#cell-title")).to_contain_text(f"{expected} predicted as {predicted}")
    page.locator("#cell button").first.click()
    expect(page.locator("#draw")).to_be_visible()
    expect(page.locator("#model-name")).to_have_text(f"Run 1, epoch {epoch.replace(',', '')}")
    expect(page.locator("#prediction")).to_have_text(predicted)

    page.click("#tab-train")
    page.click("#resume")
    expect(get_heading(page)).to_have_text("Run 1: Training…")


def test_runs_are_compared_saved_continued_and_deleted(open_tab, expect, tmp_path):
    page, path = open_tab("train"), tmp_path / "mine.json"
    start_run(page, QUICK_OPTIONS)
    expect(get_heading(page)).to_have_text("Run 1: Finished")
    expect(page.locator("#run-metrics")).to_contain_text(re.compile(r"Training accuracy\d"))
    second_page = open_tab("train")
    expect(get_heading(second_page)).to_have_text("Run 1: Finished")
    start_run(page, {"hidden_layers": "8", "learning_rate": "1000"})
    expect(get_heading(page)).to_have_text("Run 2: Finished, no better than chance")
    expect(page.locator("#run-error")).to_contain_text("“Learning rate” 1000")
    expect(page.locator("#comparison tr", has_text="Hidden").locator("td")).to_have_text(
        ["8", "16"]
    )
    expect(page.locator("#error-chart .legend").last).to_contain_text("Run 1")

    second_page.fill("#save-name", str(path))
    second_page.click("#save")
    expect(second_page.locator("#saved")).to_have_text(f"Saved as {path}")
    assert load_model(path).network.topology == (784, 16, 10)
    second_page.close()
    page.fill("#model-path", str(path))
    page.press("#model-path", "Enter")
    expect(page.locator("#model-chip")).to_have_text("mine.json 784–16–10")
    page.fill("#save-name", str(path))
    page.click("#save")
    page.click("text=Keep it")
    page.click("#save")
    expect(page.locator("#confirm-text")).to_contain_text("mine.json already exists")
    assert load_model(path).network.topology == (784, 16, 10)
    page.click("text=Replace it")
    expect(page.locator("#model-name")).to_have_text("mine.json before it was replaced")
    assert load_model(path).network.topology == (784, 8, 10)

    page.click("#delete")
    page.click("text=Delete it")
    expect(get_heading(page)).to_have_text("Run 1: Finished")
    page.click("#continue")
    start_run(page, {"learning_rate": "1"})
    expect(page.locator("#run-details")).to_contain_text("784–16–10 · from Run 1")
    page.click("#use")
    expect(page.locator("#model-chip")).to_have_text("Run 2, epoch 3 784–16–10")


def test_tables_train_for_each_task_and_a_failure_loses_nothing(open_tab, expect, tmp_path):
    page = open_tab("train", viewport={"width": 375, "height": 740})
    page.select_option("#data", "path")
    expect(page.locator("[name=preset]")).to_have_value("auto")
    page.fill("#data-path", write_table(tmp_path))
    page.click("#start")
    expect(page.locator("#form-error")).to_contain_text("“Target”")
    for target, selector, count in [
        ("price", "#target-charts .sample", 60),
        ("wide, tall", "#label-table tbody tr", 2),
        ("size", "#confusion .correct", 2),
    ]:
        page.fill("#data-target", target)
        expect(page.locator("#form-error")).to_be_hidden()
        page.click("#start")
        expect(page.locator(selector)).to_have_count(count)
        expect(page.locator("#result")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.fill("#data-path", str(tmp_path / "mistyped"))
    page.click("#start")
    expect(page.locator("#form-error")).to_contain_text("mistyped")
    expect(get_heading(page)).to_have_text("Run 3: Finished")
    page.get_by_role("button", name="Run 1").click()
    expect(page.locator("#kept")).to_contain_text("test RMSE")
    with page.expect_download() as download:
        page.set_input_files("#prediction-input", tmp_path / "boxes.csv")
    assert len(download.value.path().read_text().splitlines()) == 301


def test_a_directory_of_color_photos_shows_its_images_in_the_matrix(open_tab, expect, tmp_path):
    colors = {"orange": (255, 128, 0), "teal": (0, 100, 120)}
    for name, color in colors.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for index in range(10):
            Image.new("RGB", (80 + index, 80), color).save(tmp_path / f"photos/{name}/{index}.png")
    page = open_tab("train")
    page.select_option("#data", "path")
    page.fill("#data-path", str(tmp_path / "photos"))
    page.click("#start")
    expect(get_heading(page)).to_have_text("Run 1: Finished")
    for index, color in enumerate(colors.values()):
        assert (get_pixels(page, f"[data-key='{index}-{index}'] canvas") == color).all()


def test_models_are_loaded_and_their_names_stay_text(open_tab, expect, tmp_path):
    page = open_tab("inspect")
    save_model(create_model(shape=(4,)), tmp_path / "iris.json")
    save_model(create_model(2, names={0: "<b>a</b>", 1: "<b>b</b>"}), tmp_path / "tags.json")
    page.click("#model-chip")
    page.fill("#model-path", str(tmp_path / "gone.json"))
    page.press("#model-path", "Enter")
    expect(page.locator("#model-error")).to_contain_text("gone.json")
    page.fill("#model-path", str(tmp_path / "iris.json"))
    expect(page.locator("#model-error")).to_be_hidden()
    page.press("#model-path", "Enter")
    expect(page.locator("#inspect-image-error")).to_contain_text("takes 4 inputs, not an image")
    expect(page.locator("#neuron-selector")).to_be_hidden()
    page.set_input_files("#model-file", tmp_path / "tags.json")
    expect(page.locator("#model-chip")).to_have_text("tags.json 784–20–2")
    expect(page.locator("#inspected")).to_contain_text("Hidden 1")
    page.click("#tab-draw")
    expect(page.locator("#outputs > div > b")).to_have_text(["<b>a</b>", "<b>b</b>"])
    page.click("#tab-train")
    page.click("#model-list >> text=bundled")
    expect(page.locator("#outputs > div")).to_have_count(10)
