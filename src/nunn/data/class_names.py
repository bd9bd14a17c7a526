"""The class names of the well-known data sets."""

import string
from pathlib import Path
from typing import Any

from nunn.core.arrays import Array
from nunn.core.dataset import Label
from nunn.data.file_names import DataFile
from nunn.errors import NunnError

FASHION_NAMES = [
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
]
KMNIST_NAMES = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]
# Fashion-MNIST's files are named like MNIST's, so its first test labels identify it.
FIRST_FASHION_TEST_LABELS = [9, 2, 1, 1, 6, 1, 4, 6, 5, 7, 4, 5, 7, 3, 4, 1, 2, 4, 8, 0]

_MERGED_CASES = dict(enumerate(string.digits + string.ascii_uppercase + "abdefghnqrt"))
# torchvision deletes EMNIST's mapping files.
EMNIST_NAMES = {
    "emnist-balanced": _MERGED_CASES,
    "emnist-bymerge": _MERGED_CASES,
    "emnist-byclass": dict(
        enumerate(string.digits + string.ascii_uppercase + string.ascii_lowercase)
    ),
    "emnist-letters": dict(enumerate(string.ascii_uppercase, start=1)),
}


def get_class_names(file: DataFile, test_labels: Array) -> dict[Label, str]:
    """Return the known names of the labels of the data set that `file` belongs to."""
    if paths := find_mapping_files(file):
        return _read_mapping(paths[0])
    names: dict[Any, str] = EMNIST_NAMES.get(file.title, {})
    if file.title == "fashion-mnist" or test_labels[:20].tolist() == FIRST_FASHION_TEST_LABELS:
        names = dict(enumerate(FASHION_NAMES))
    elif file.title == "kmnist" or (
        not file.title and "kmnist" in (part.lower() for part in file.root.parts[-2:])
    ):
        names = dict(enumerate(KMNIST_NAMES))
    return dict(names)


def find_mapping_files(file: DataFile) -> list[Path]:
    """Return EMNIST's class list: beside the data or, on Kaggle, a level above it."""
    paths = (root / f"{file.title}-mapping.txt" for root in (file.root, file.root.parent))
    return [path for path in paths if file.title and path.is_file()]


def _read_mapping(path: Path) -> dict[Label, str]:
    """Parse lines of a label and character codes. The first code is the class's name."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
        names: dict[Label, str] = {
            int(label): chr(int(code)) for label, code, *_ in filter(None, map(str.split, lines))
        }
        if all(name.isprintable() for name in names.values()):
            return names
    except (ValueError, OverflowError):
        pass
    raise NunnError(
        f"{path} should have lines of a label and character codes, such as '1 65 97', in UTF-8; "
        "correct or remove it"
    )
