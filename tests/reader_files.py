"""Small generated stand-ins for the files that the manual's examples expect the reader to have."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from nunn.data import load_dataset
from nunn.data.locating import SAMPLE_DIRECTORY
from tests.commands import run_command, write_table

GRID = '[base]\ndataset = "sample"\n\n[grid]\nhidden_layer = [[8], [16]]\nepoch_cnt = [1]\n'


def write_reader_files(root):
    digits = load_dataset(name="sample", test_only=True).test.select_rows(slice(200))
    for name in ("mnist", "data/MNIST", "data/FashionMNIST", "data/EMNIST"):
        shutil.copytree(SAMPLE_DIRECTORY, root / name)
    for path in (root / "data/EMNIST").glob("*.gz"):
        path.rename(path.with_name(f"emnist-letters-{path.name.replace('t10k', 'test')}"))
    (root / "grid.toml").write_text(GRID)
    _write_images(root, digits)
    _write_tables(root, digits)
    run_command("mnist", "--dataset sample -hl 16 -e 2 -r 1 --seed 1 -s", root / "model.json")
    run_command("train", "-e 2 --seed 1", root / "penguins.csv", "-s", root / "m.json")


def _write_images(root, digits):
    images = [
        Image.fromarray(255 - row.reshape(28, 28)).resize((84, 84)) for row in digits.inputs[:30]
    ]
    for name in ("seven.jpg", "number.jpg", "page.jpg"):
        images[0].save(root / name)
    for name in ("photos", "my-digits", "scans"):
        for index, image in enumerate(images):
            (directory := root / name / str(digits.labels[index])).mkdir(
                parents=True, exist_ok=True
            )
            image.save(directory / f"{index}.png")


def _write_tables(root, digits):
    (root / "tables").mkdir()
    for name in ("tables/monday.csv", "tables/tuesday.csv"):
        write_table(root / name, 100 + len(name))
    rng, lines = np.random.default_rng(0), ["species,island,mass,mpg"]
    for index, mass in enumerate(rng.normal(4000, 500, 80)):
        species = "Gentoo" if mass > 4000 else "Adelie"
        lines.append(f"{species},{('Dream', 'Biscoe')[index % 2]},{mass:.1f},{1e5 / mass:.2f}")
    for name in ("penguins.csv", "mpg.csv", "new.csv"):
        Path(root / name).write_text("\n".join(lines) + "\n")
    header = ["label", *(f"pixel{index}" for index in range(784))]
    rows = [header, *np.column_stack([digits.labels, digits.inputs]).astype(str).tolist()]
    with zipfile.ZipFile(root / "digit-recognizer.zip", "w") as archive:
        archive.writestr("train.csv", "".join(",".join(row) + "\n" for row in rows))
        archive.writestr("test.csv", "".join(",".join(row[1:]) + "\n" for row in rows[:20]))
