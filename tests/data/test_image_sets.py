import shutil

import pytest
from PIL import Image

from nunn.data import load_dataset
from nunn.data.streaming import iterate_batches
from tests.data.tables.support import build_model, create_source


def write_images(directory, classes=("cat", "dog"), count=5):
    for shade, name in enumerate(classes):
        (directory / name).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            image = Image.new("RGB", (12, 12), (90 * shade, 40 * number % 256, 200))
            image.save(directory / name / f"{number}.png")
    return directory


@pytest.mark.parametrize("wrapper", ["", "photos", "photos/train", "train/train"])
def test_subdirectories_are_classes(tmp_path, wrapper):
    (write_images(tmp_path / wrapper) / "dog" / "broken.png").write_text("text")
    (tmp_path / "credits.csv").write_text("file,author\n0.png,unknown\n")
    dataset = load_dataset(tmp_path)
    assert (len(dataset.train), dataset.test.labels.tolist()) == (8, ["cat", "dog"])
    assert any("broken.png" in note for note in dataset.notes)


@pytest.mark.parametrize("name", ["test", "val"])
def test_train_and_test_directories(tmp_path, name):
    write_images(tmp_path / "train", ["7", "10"])
    write_images(tmp_path / name, ["10"], 3)
    dataset = load_dataset(tmp_path)
    assert (dataset.train.labels.tolist(), dataset.test.labels.tolist()) == (
        [7] * 5 + [10] * 5,
        [10] * 3,
    )


def test_unlabelled_test_images_are_predicted_in_numeric_order(tmp_path):
    write_images(tmp_path / "set" / "train")
    write_images(tmp_path / "set", ["test"], 11)
    path = shutil.make_archive(tmp_path / "set", "zip", tmp_path / "set")
    model, dataset = build_model(path)
    assert "test has no labels, so it is not scored" in dataset.notes
    (batch,) = iterate_batches(create_source(path), model)
    assert list(batch.identifiers) == [
        str(tmp_path / "set.zip" / "test" / f"{n}.png") for n in range(11)
    ]
    assert batch.samples.labels is None
    (batch,) = iterate_batches(create_source(tmp_path / "set" / "train"), model)
    assert batch.samples.labels[batch.has_label].tolist() == ["cat"] * 5 + ["dog"] * 5
    (batch,) = iterate_batches(create_source(tmp_path / "set" / "test" / "0.png"), model)
    assert len(batch.samples) == 1
