import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageColor

from nunn.cli.ocr import main
from nunn.core.backprop import forward
from nunn.core.dataset import Samples
from nunn.core.preprocessing import Preprocessor
from nunn.formats.model_file import save_model
from nunn.ocr.sheets import DIGIT_COLOR
from nunn.training.setup import ModelSpec
from tests.ocr.support import create_seven, get_bundled_model, get_test_samples, write_text


@pytest.fixture(autouse=True)
def image_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_seven().save("seven.png")
    Image.new("L", (50, 50), 255).save("blank.png")


def run_command(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def parse_rows(result):
    return [line.split("\t") for line in result.stdout.splitlines() if "\t" in line]


def save_untrained(shape, labels, outputs=2):
    samples = Samples(np.zeros((len(labels), np.prod(shape)), np.uint8), np.array(labels), shape)
    samples.inputs[:, 0] = 255
    spec = ModelSpec(topology=(samples.inputs.shape[1], 4, outputs))
    save_model(spec.build_model(samples), "model.json")


def test_a_line_per_image():
    result = run_command("seven.png", "blank.png")
    (path, prediction, confidence), blank = parse_rows(result)
    assert (result.exit_code, path, prediction) == (0, "seven.png", "7")
    assert 0.9 < float(confidence) <= 1
    assert blank == ["blank.png", "-", "0.0000"]


def test_json_has_the_outputs_of_the_plain_network():
    digit, blank = json.loads(run_command("--json", "seven.png", "blank.png").stdout)
    assert list(digit["outputs"]) == list("0123456789")
    expected = forward(get_bundled_model().network, get_test_samples().inputs[:1])[-1].activations[
        0
    ]
    assert_allclose(list(digit["outputs"].values()), expected, atol=1e-5)
    assert (digit["prediction"], digit["confidence"]) == ("7", digit["outputs"]["7"])
    assert digit["digits"] == [
        {
            "prediction": "7",
            "confidence": digit["confidence"],
            "box": [6, 7, 22, 27],
            "outputs": digit["outputs"],
        }
    ]
    assert blank == {
        "path": "blank.png",
        "prediction": None,
        "confidence": 0,
        "outputs": None,
        "digits": [],
    }


def test_a_directory_is_searched_in_order_for_images_only():
    names = [f"scans/{index // 20}/{index:02}.JPG" for index in range(40)]
    for name in [*names, "scans/.thumbnails/a.png"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        create_seven(56).save(name)
    for name in ("notes.txt", "._00.JPG"):
        Path("scans", name).write_text("no image")
    result = run_command("scans")
    assert result.exit_code == 0
    assert [row[:2] for row in parse_rows(result)] == [[str(Path(name)), "7"] for name in names]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("cut.png", "damaged"), ("a.pdf", "PNG"), ("gone.png", "No such"), ("empty", "no images")],
)
def test_a_bad_file_is_reported_and_the_rest_are_read(name, cause):
    Path("cut.png").write_bytes(Path("seven.png").read_bytes()[:100])
    Path("a.pdf").write_bytes(b"%PDF-1.7")
    Path("empty").mkdir()
    result = run_command("seven.png", name, "seven.png")
    assert result.exit_code == 1
    assert [row[1] for row in parse_rows(result)] == ["7", "7"]
    (message,) = [line for line in result.output.splitlines() if line.startswith("Error")]
    assert name in message and cause in message


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse these names")
@pytest.mark.parametrize(
    ("name", "escaped"),
    [("a\tb\nc", r"a\tb\nc"), ("\x1b[2J", r"\x1b[2J"), ("\udcff", r"\udcff"), ("sép 七", "sép 七")],
)
def test_control_characters_in_a_name_are_escaped(name, escaped):
    Path("seven.png").rename(name)
    assert [row[:2] for row in parse_rows(run_command(name))] == [[escaped, "7"]]
    assert json.loads(run_command("--json", name).stdout)[0]["path"] == name


def test_show_saves_the_inputs_and_can_be_repeated():
    for _ in range(2):
        assert len(parse_rows(run_command(".", "--show", "seen.png"))) == 2
        assert_array_equal(Image.open("seen.png"), np.hstack([np.zeros((28, 28)), create_seven()]))


@pytest.mark.parametrize(("name", "status"), [("seven.png", 1), ("no/a.png", 1), ("a.txt", 2)])
def test_a_bad_show_file_fails_first_and_overwrites_no_image(name, status):
    result = run_command("--show", name, "blank.png")
    assert (result.exit_code, parse_rows(result)) == (status, [])
    assert_array_equal(Image.open("seven.png"), create_seven())


@pytest.mark.parametrize("outputs", [1, 2])
def test_another_model_predicts_its_own_labels(outputs):
    save_untrained((28, 28), ["odd", "even"], outputs)
    (record,) = json.loads(run_command("-l", "model.json", "--json", "seven.png").stdout)
    assert record["outputs"].keys() == {"odd", "even"}
    assert record["prediction"] == max(record["outputs"], key=record["outputs"].get)


def test_nunns_own_model(real_data):
    assert (
        parse_rows(run_command("-l", str(real_data / "nunn/ocr_test.net"), "seven.png"))[0][1]
        == "7"
    )


@pytest.mark.parametrize("shape", [(4,), (14, 56)])
def test_a_model_for_other_inputs_is_refused(shape):
    save_untrained(shape, [0, 1])
    result = run_command("-l", "model.json", "seven.png")
    assert result.exit_code == 1
    assert "model.json takes" in result.output


def test_a_model_of_standardised_images_is_refused():
    save_model(
        replace(get_bundled_model(), preprocessor=Preprocessor((28, 28))), Path("model.json")
    )
    result = run_command("-l", "model.json", "seven.png")
    assert result.exit_code == 1
    assert "model.json takes standardised" in result.output


def test_nothing_slow_is_imported():
    script = (
        "import sys; from nunn.cli.ocr import main; main(['seven.png'], standalone_mode=False); "
        "assert not {'nunn.backends.cpu.kernels', 'scipy'} & set(sys.modules)"
    )
    assert b"\t7\t" in subprocess.check_output([sys.executable, "-c", script])


def test_a_number_has_the_confidence_of_its_least_confident_digit():
    write_text("40 A7").save("number.png")
    (record,) = json.loads(run_command("--json", "number.png").stdout)
    assert [digit["prediction"] for digit in record["digits"]] == list("40?7")
    assert (record["prediction"], record["confidence"], record["outputs"]) == ("40 ?7", 0, None)
    assert parse_rows(run_command("number.png")) == [["number.png", "40 ?7", "0.0000"]]


def test_digits_sets_the_length():
    write_text("205").save("number.png")
    assert parse_rows(run_command("number.png", "--digits", "3"))[0][1] == "205"
    assert len(parse_rows(run_command("number.png", "--digits", "1"))[0][1]) == 1
    assert run_command("number.png", "--digits", "0").exit_code == 2


def test_show_has_a_cell_per_digit_or_draws_boxes():
    write_text("205").save("number.png")
    run_command("number.png", "--show", "seen.png")
    assert Image.open("seen.png").size == (3 * 28, 28)
    run_command("number.png", "--show", "seen.png", "--boxes")
    pixels = np.asarray(Image.open("seen.png"))
    assert (pixels == ImageColor.getrgb(DIGIT_COLOR)).all(axis=2).any()
    assert run_command("number.png", "--boxes").exit_code == 2


def test_worker_processes_preserve_the_order_and_the_errors():
    Path("broken.png").write_text("no image")
    paths = ["seven.png", "blank.png", "broken.png", "missing.png"] * 15
    command = [Path(sys.executable).with_name("nunn-ocr"), *paths, "--show", "sheet.png"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    expected = run_command(*paths[:4])
    assert (result.returncode, Path("sheet.png").exists()) == (1, True)
    assert parse_rows(result) == parse_rows(expected) * 15
    assert result.stderr == expected.stderr * 15
