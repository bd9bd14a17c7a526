"""Reads one part of a data set, "train" or "test", whatever its format."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from nunn.core.arrays import iterate_blocks
from nunn.core.dataset import DataSource, Samples
from nunn.data.arrays import read_array_samples
from nunn.data.download import Progress
from nunn.data.file_names import DataFile
from nunn.data.image_sets import read_image_part
from nunn.data.schema import LoadedPart, Schema
from nunn.errors import NunnError, SettingsError


@dataclass
class PartReader:
    source: DataSource
    task: str | None
    progress: Progress | None
    schema: Schema | None  # Without one, the part that is read decides.
    image_paths: list[Path] = field(default_factory=list)  # Those that were read.

    def read_part(self, files: Mapping[str, DataFile], part: str) -> LoadedPart:
        file, labels_file = files[f"{part}_images"], files.get(f"{part}_labels")
        source, schema = self.source, self.schema
        if file.is_table and (labels_file is None or labels_file.is_table):
            # Imported here, so that a run on IDX files starts without them.
            from nunn.data.tables.inference import read_training_table
            from nunn.data.tables.matching import read_matching_table

            labels_path = (
                labels_file.path if labels_file and labels_file.path != file.path else None
            )
            if schema:
                loaded = read_matching_table(file.path, schema, source, labels_path)
            else:
                loaded = read_training_table(file.path, source, self.task, labels_path)
        elif (source.target or source.ignore or source.include) and not schema:
            raise SettingsError(
                f"`target`, `ignore` and `include` select columns, but {file} is not a table"
            )
        elif file.format == "image_files":
            if self.task == "regression":
                raise SettingsError("the subdirectories of images are classes; omit `task`")
            loaded, paths = read_image_part(file.path, schema, self.progress)
            self.image_paths += paths
        else:
            loaded = LoadedPart(
                read_array_samples(file, labels_file, schema.task if schema else self.task)
            )
            if loaded.samples.task not in (None, "classification"):
                loaded = loaded._replace(
                    notes=(f"target: {labels_file}; task: {loaded.samples.task}",)
                )
        return loaded._replace(samples=orient_images(loaded.samples, file))

    def read_labelled_part(self, files: Mapping[str, DataFile], part: str) -> LoadedPart:
        loaded = self.read_part(files, part)
        if loaded.samples.labels is None:
            names = self.schema.target_names if self.schema else ()
            column = f" ({names[0]!r})" if len(names) == 1 else ""
            raise NunnError(
                f"{files[f'{part}_images']} has no labels{column}; add them, or use nunn-predict"
            )
        return loaded


def orient_images(samples: Samples, file: DataFile) -> Samples:
    """EMNIST stores its images transposed. Transpose them in place: they take 0.5 GB."""
    if file.title.split("-")[0] != "emnist" or len(samples.shape) != 2:
        return samples
    rows = samples.inputs
    for block in iterate_blocks(*rows.shape):
        rows[block] = rows[block].reshape(-1, *samples.shape).mT.reshape(-1, rows.shape[1])
    return replace(samples, shape=samples.shape[::-1])


def check_compatible(
    train: Samples, test: Samples, train_file: DataFile, test_file: DataFile
) -> None:
    are_images = len(train.shape) > 1 and len(test.shape) > 1
    if train.inputs.shape[1] != test.inputs.shape[1] or (are_images and train.shape != test.shape):
        raise NunnError(
            f"{train_file} has {describe_samples(train)}, but {test_file} has "
            f"{describe_samples(test)}; use training and test files of the same data set"
        )
    if are_images:
        # Standardised images go below 0, but not far above it.
        ranges = [(part.inputs[:100].min(), part.inputs[:100].max()) for part in (train, test)]
        for (low, high), (other_low, other_high) in (ranges, ranges[::-1]):
            if low < 0 <= other_low and (high < 32 < other_high or low < -other_high / 4):
                raise NunnError(
                    f"of {train_file} and {test_file}, one has plain pixels and the other "
                    "standardised values; preprocess both in the same way"
                )


def describe_samples(samples: Samples) -> str:
    size = " x ".join(map(str, samples.shape))
    return (
        f"images of {size}"
        if len(samples.shape) > 1
        else f"samples of {size} input{'s' * (size != '1')}"
    )
