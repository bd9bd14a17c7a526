"""The accuracy and speed of reading handwriting, and of fine-tuning the bundled model."""

import argparse
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from PIL import Image

import nunn
from benchmarks.common import format_duration, print_header, print_row
from nunn.data.pictures import open_image, to_mnist
from nunn.ocr import BUNDLED_MODEL, read_number
from tests.ocr import camera, handwriting, numbers


def measure_digits(data: Path, held_out: bool) -> None:
    def print_accuracy(name, pairs):
        is_correct = [read_number(image).text == str(expected) for image, expected in pairs]
        print_row(name, f"{len(is_correct):,}", f"{np.mean(is_correct):.2%}")

    def photograph_scan(scan, count):
        degradations = rng.choice(camera.DEGRADATIONS, count, replace=False).tolist()
        return open_image(camera.simulate_photo(camera.extract_coverage(scan), rng, degradations))

    print_header("Images", "Count", "Correct")
    rng = np.random.default_rng(0)
    scans = [(open_image(path), digit) for path, digit in handwriting.find_scans(data, held_out)]
    print_accuracy("Scans", scans)
    for count in (1, 3):
        photos = ((photograph_scan(scan, count), digit) for scan, digit in scans)
        print_accuracy(f"Photos with {count} degradation(s)", photos)
    pen_digits = handwriting.load_pen_digits(data, held_out)
    for width in (12, 20):
        drawings = (
            (handwriting.draw_strokes(strokes, width), digit) for strokes, digit in pen_digits
        )
        print_accuracy(f"Pen strokes, brush {width}", drawings)
    print_accuracy(
        "Letters, read as ?", ((image, "?") for image in numbers.load_letters(data, held_out)[::2])
    )


def measure_numbers(data: Path, held_out: bool) -> None:
    writers = numbers.load_writers(data, held_out)
    print_header("Numbers", "Images", "Digits correct", "Images exactly correct")
    for name, lines, layout, count in [
        ("Five digits", [[5]], "spaced", 400),
        ("Two digits that touch", [[2]], "touching", 160),
        ("Five digits that all touch", [[5]], "touching", 60),
        ("Five digits in separate boxes", [[5]], "boxes", 40),
        ("Five digits in a comb", [[5]], "comb", 40),
        ("Six numbers on three lines", [[3, 4], [6], [2, 2, 2]], "spaced", 24),
    ]:
        rng, errors, is_exact = np.random.default_rng(0), [], []
        for index in range(count):
            photo, expected = numbers.photograph_number(
                writers[index % len(writers)], rng, lines, layout
            )
            actual = read_number(open_image(photo)).text
            errors.append(numbers.count_digit_errors(actual, expected) / sum(map(sum, lines)))
            is_exact.append(actual == expected)
        print_row(name, count, f"{1 - np.mean(errors):.1%}", f"{np.mean(is_exact):.1%}")


def measure_fine_tuning(data: Path, held_out: bool) -> None:
    def fine_tune(inputs, labels):
        model = nunn.load(BUNDLED_MODEL)
        model.fit(inputs, labels, seed=1)
        return model

    def compute_metrics(model, inputs, labels):
        outputs = model.predict_proba(inputs)
        losses = -np.log(outputs[np.arange(len(labels)), labels])
        return np.array([len(labels), np.sum(outputs.argmax(axis=1) != labels), losses.sum()])

    scans = handwriting.find_scans(data, held_out)
    inputs = np.array([to_mnist(open_image(path)).ravel() for path, _ in scans])
    labels, writers = (
        np.array([digit for _, digit in scans]),
        np.array([path.name[:4] for path, _ in scans]),
    )
    base = nunn.load(BUNDLED_MODEL)
    if held_out:
        test = nunn.load_dataset(data / "mnist", test_only=True).test
        order = np.random.default_rng(0).permutation(len(labels))
        print_header("Fine-tuned on", "Scans", "MNIST test accuracy")
        for name, rows in (
            ("All digits", order[:200]),
            ("1s and 7s", np.flatnonzero(np.isin(labels, (1, 7)))),
        ):
            accuracy = np.mean(
                fine_tune(inputs[rows], labels[rows]).predict(test.inputs) == test.labels
            )
            print_row(name, len(rows), f"{accuracy:.2%}")

    pen_digits = handwriting.load_pen_digits(data, held_out, with_writers=True)
    pen_inputs = np.array(
        [to_mnist(handwriting.draw_strokes(item[0], 20)).ravel() for item in pen_digits]
    )
    pen_labels, pen_writers = np.array([item[1:] for item in pen_digits]).T
    print_header(
        "Each writer's unseen half", "Digits", "Errors before", "After", "Loss before", "After"
    )
    for name, x, y, groups in (
        ("Scans", inputs, labels, writers),
        ("Pen strokes", pen_inputs, pen_labels, pen_writers),
    ):
        before, after = np.zeros(3), np.zeros(3)
        for writer in np.unique(groups):
            rows = np.flatnonzero(groups == writer)
            train, unseen = rows[::2], rows[1::2]
            before += compute_metrics(base, x[unseen], y[unseen])
            after += compute_metrics(fine_tune(x[train], y[train]), x[unseen], y[unseen])
        losses = (f"{metrics[2] / metrics[0]:.3f}" for metrics in (before, after))
        print_row(name, int(before[0]), int(before[1]), int(after[1]), *losses)


def measure_speed(data: Path, held_out: bool) -> None:
    def measure_median(function, count=3):
        return format_duration(float(np.median(timeit.repeat(function, number=1, repeat=count))))

    def print_times(name, source, paths):
        command = [Path(sys.executable).with_name("nunn-ocr"), source]
        reading = measure_median(lambda: list(map(read_number, paths)))
        print_row(
            name,
            reading,
            measure_median(lambda: subprocess.run(command, check=True, capture_output=True)),
        )

    rng, writer = np.random.default_rng(0), numbers.load_writers(data, held_out)[0]
    scans = sorted((data / "digits/scans").glob("*/*.png"))
    page, expected = numbers.compose_page(writer, rng, [[5, 5, 5, 5]] * 10, tilt=2)
    digit = camera.extract_coverage(open_image(scans[-1]))
    print_header("Input", "Reading alone", "The whole command")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "photo.jpg")
        for name, ink, extent in ("one digit", digit, 0.5), ("200 digits", page, 0.9):
            photo = camera.simulate_photo(
                ink, rng, ("ruled", "specks"), (4000, 3000), (extent, extent)
            )
            path.write_bytes(photo.getvalue())
            print_times(f"A 12-megapixel JPEG of {name}", path, [path])
        error_count = numbers.count_digit_errors(read_number(path).text, expected)
    print_times(f"{len(scans)} scans", data / "digits/scans", scans)
    canvas = digit.resize((280, 280), Image.Resampling.BICUBIC)
    print_row(
        "A drawing of 280 x 280 pixels", measure_median(lambda: read_number(canvas), 100), "-"
    )
    print(f"\nErrors among the 200 digits: {error_count}")


if __name__ == "__main__":
    benchmarks = {
        "digits": measure_digits,
        "numbers": measure_numbers,
        "fine-tuning": measure_fine_tuning,
        "speed": measure_speed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("data", type=Path, help="the directory of real data")
    parser.add_argument("--held-out", action="store_true", help="for the final figures only")
    options = parser.parse_args()
    benchmarks[options.benchmark](options.data, options.held_out)
