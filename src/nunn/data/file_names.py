"""Parses data file names. Letter case, punctuation and a final .gz are insignificant."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from nunn.errors import NunnError
from nunn.formats.data_file import open_data_file
from nunn.formats.npz import read_array_names

IDX_NAMES = {  # MNIST's file for each role. A role is also the option that names its file.
    "train_images": "train-images-idx3-ubyte",
    "train_labels": "train-labels-idx1-ubyte",
    "test_images": "t10k-images-idx3-ubyte",
    "test_labels": "t10k-labels-idx1-ubyte",
}
PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test", "t10k": "test"}
KINDS = dict.fromkeys(["images", "image", "imgs", "x"], "images") | dict.fromkeys(
    ["labels", "label", "lbls", "y"], "labels"
)
# These words do not apply to a table: train_data.csv has both inputs and labels.
ARRAY_KINDS = KINDS | dict.fromkeys(["data", "features", "inputs"], "images")
ARRAY_KINDS |= dict.fromkeys(["target", "targets", "outputs"], "labels")
SUFFIXES = {  # By format, in order of preference where a directory has a data set in several.
    "idx": re.compile(r"[-_.](idx\d?([-_.]?(u?byte|short|int|float|double)\d*)?|ubyte)(\.gz)?$"),
    "npz": re.compile(r"\.npz$"),
    "npy": re.compile(r"\.npy$"),
    "parquet": re.compile(r"\.(parquet|pq)$"),
    "csv": re.compile(r"\.([ct]sv(\.txt)?|data)(\.gz)?$"),
    "xlsx": re.compile(r"\.(xls[xmb]?|ods)$"),
}
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
DATA_FILE_NAME = re.compile("|".join(suffix.pattern for suffix in SUFFIXES.values()), re.IGNORECASE)

DatasetKey = tuple[Path, str, str]  # A root, a title and a format.


@dataclass(frozen=True)
class DataFile:
    """The location of the inputs ("images") or the labels of a data set's training or test part."""

    path: Path
    format: str  # A key of `SUFFIXES`, or "image_files" for a directory of images.
    title: str  # The rest of the name, such as "emnist-letters". MNIST's own files have none.
    part: str | None
    kind: str | None
    member: str = ""  # The array's name in an .npz file.

    @property
    def role(self) -> str:
        return f"{self.part}_{self.kind}"

    @property
    def is_table(self) -> bool:
        return self.format in ("parquet", "csv", "xlsx")

    @property
    def root(self) -> Path:
        """The data set's directory, above any that wraps only this file or its part."""
        directory, own_words = self.path.parent, {*split_words(self.path.name), *PARTS, "gz"}
        while contains_part_name(directory.name) and own_words.issuperset(
            split_words(directory.name)
        ):
            directory = directory.parent
        return directory

    @property
    def dataset_key(self) -> DatasetKey:
        """Equal for the files of one data set."""
        return self.root, self.title, self.format

    def __str__(self) -> str:
        return f"{self.path} ({self.member})" if self.member else str(self.path)


def parse_file_name(path: Path) -> list[DataFile]:
    """Return what the file holds. `part` and `kind` are None where no name states them."""
    name = path.name.lower()
    format = next((format for format, suffix in SUFFIXES.items() if suffix.search(name)), None)
    format = format or _detect_format(path)
    stem = SUFFIXES[format].sub("", name).removesuffix(".txt")
    file = _parse_words(path, format, stem)
    if file.is_table and file.kind is None:
        return [replace(file, kind=kind) for kind in ("images", "labels")]
    if format != "npz":
        return [file]
    try:
        members = read_array_names(path)
    except NunnError:  # Assume every role, so that reading the file reports the error.
        members = ["x_train", "y_train", "x_test", "y_test"]
    if members == ["arr_0", "arr_1"]:  # numpy.savez(path, X, y)
        return [
            replace(file, kind="images", member="arr_0"),
            replace(file, kind="labels", member="arr_1"),
        ]
    return [
        replace(file, part=named.part or file.part, kind=named.kind or file.kind, member=member)
        for member in members
        for named in [_parse_words(path, format, member)]
    ]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES)


def contains_part_name(directory_name: str) -> bool:
    """Whether a directory's name contains a word such as `train` or `test`."""
    return any(word in PARTS for word in split_words(directory_name))


def split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _detect_format(path: Path) -> str:
    if not path.is_file():
        return "csv" if path.suffix.lower() == ".txt" else "idx"
    with open_data_file(path) as stream:
        return {b"\0\0": "idx", b"\x93N": "npy"}.get(stream.read(2), "csv")


def _parse_words(path: Path, format: str, text: str) -> DataFile:
    words, kinds = split_words(text), ARRAY_KINDS if format in ("npy", "npz") else KINDS
    title = "-".join(word for word in words if word not in PARTS and word not in kinds)
    # The last word decides, because a title may be "my-test".
    part = next((PARTS[word] for word in reversed(words) if word in PARTS), None)
    found = [word for word in words if word in kinds]
    kind = next(
        (kinds[word] for word in reversed(found) if word != "data" or len(found) == 1), None
    )
    return DataFile(path, format, title, part, kind)
