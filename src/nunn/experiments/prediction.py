"""Streams a model's predictions as CSV, and scores them where the input has labels."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from nunn.backends.cpu_count import count_available_cpus
from nunn.backends.protocol import MAX_OUTPUT_ELEMENTS
from nunn.backends.registry import create_predictor
from nunn.core.arrays import Array, iterate_blocks
from nunn.core.dataset import DataSource, Samples, Table, TextColumn
from nunn.core.metrics import MetricSpec, MetricSums, Scores, compute_metric_sums
from nunn.core.model import Model
from nunn.core.preprocessing import Preprocessor
from nunn.core.settings import OPTIONS
from nunn.core.tasks import Classification, Regression
from nunn.data.download import Progress
from nunn.data.image_sets import is_image_file
from nunn.data.streaming import Batch, iterate_batches, iterate_image_batches
from nunn.errors import NunnError, SettingsError
from nunn.formats.prediction_csv import format_cells, format_matrix, join_columns
from nunn.training.setup import adapt_foreign_model

SIGNIFICANT_DIGITS = 7
MIN_ROUNDED_SCALE = 1e-15  # Larger powers of ten than 1e22 are inexact in float64.


def iterate_inputs(
    paths: Sequence[Path], model: Model, ignore: tuple[str, ...], progress: Progress | None
) -> Generator[Batch]:
    """Yield the samples of `paths` in order, while a thread reads the next batch."""
    with (
        closing(_read_inputs(paths, model, ignore, progress)) as batches,
        ThreadPoolExecutor(1) as pool,
    ):
        batch = next(batches, None)  # On this thread, so that Ctrl-C interrupts an extraction.
        while batch is not None:
            future = pool.submit(next, batches, None)
            yield batch
            batch = future.result()


def _read_inputs(
    paths: Sequence[Path], model: Model, ignore: tuple[str, ...], progress: Progress | None
) -> Generator[Batch]:
    # Consecutive image files are decoded together, in parallel.
    for is_image, group in groupby(paths, lambda path: is_image_file(path.name)):
        if is_image:
            yield from iterate_image_batches(list(group), model, progress=progress)
        else:
            for path in group:
                yield from iterate_batches(
                    DataSource(str(path), ignore=ignore), model, progress=progress
                )


def _describe_unknown_categories(preprocessor: Preprocessor, samples: Samples) -> dict[str, str]:
    """Return a note, by column name, for text that the model has no input for, such as a typo."""
    notes, names = {}, preprocessor.feature_names
    columns = samples.inputs.columns if isinstance(samples.inputs, Table) else ()
    for index, (encoder, column) in enumerate(zip(preprocessor.columns, columns, strict=False)):
        if encoder.kind == "category" and isinstance(column, TextColumn):
            name = repr(names[index]) if names else str(index + 1)
            if unknown := sorted(set(column.categories) - set(encoder.categories)):
                examples = ", ".join(repr(text[:40]) for text in unknown[:3])
                notes[name] = f"column {name} has values that the model ignores, such as {examples}"
    return notes


class PredictionWriter:
    """Formats each batch in turn. `header` renames the columns, or all but the probabilities."""

    def __init__(self, model: Model, has_probabilities: bool, header: Sequence[str] = ()) -> None:
        task = model.task
        if has_probabilities and task.kind == "regression":
            raise SettingsError("a regression has no probabilities; omit --probabilities")
        names = ["row", "prediction"]
        if not isinstance(task, Classification) and task.output_count > 1:
            names[1:] = (f"prediction_{label}" for label in task.labels)
        self._names = names + [str(label) for label in task.labels if has_probabilities]
        if header and len(header) not in (len(names), len(self._names)):
            raise SettingsError(
                f"--header has {len(header):,} name(s), but the output has {len(self._names):,} "
                "columns; specify a name for each, separated by commas"
            )
        self._model, self._has_probabilities, self._header = model, has_probabilities, header
        self._label_cells = np.array(format_cells(task.labels), object)
        # One CPU is left to the thread that reads the input.
        thread_count = int(np.clip(count_available_cpus() - 1, 1, OPTIONS["threads"].maximum))
        self._predict = create_predictor(
            model.network, replace(model.settings, threads=thread_count)
        )
        self.scorer, self.row_count = StreamingScorer(model), 0
        self.category_notes: dict[str, str] = {}

    def format_batch(self, batch: Batch) -> Iterator[bytes]:
        model, identifiers = adapt_foreign_model(self._model, batch.samples), batch.identifiers
        if batch.identifier_name == "row":  # Number the rows of several inputs consecutively.
            identifiers = range(self.row_count + 1, self.row_count + len(batch.samples) + 1)
        task, activation = model.task, model.network.activations[-1]
        model.preprocessor.check_pixel_range(batch.samples)
        inputs = model.preprocessor.transform_samples(batch.samples)
        notes = _describe_unknown_categories(model.preprocessor, batch.samples)
        self.category_notes = notes | self.category_notes
        for block in iterate_blocks(len(inputs), task.output_count, MAX_OUTPUT_ELEMENTS // 4):
            if not self.row_count:
                names = [batch.identifier_name, *self._names[1:]]
                names[: len(self._header)] = self._header
                yield join_columns([[cell] for cell in format_cells(names)])
            outputs = self._predict(inputs[block])
            if batch.has_label is not None:
                rows = np.flatnonzero(batch.has_label[block])
                # The scorer needs no inputs, so a view of zero columns avoids copying them.
                labelled = replace(batch.samples, inputs=inputs[:, :0])
                self.scorer.add_samples(labelled.select_rows(rows + block.start), outputs[rows])
            columns = [format_cells(identifiers[block]), self._format_predictions(outputs)]
            if self._has_probabilities:
                columns.append(format_matrix(task.compute_probabilities(outputs, activation)))
            self.row_count += len(outputs)
            yield join_columns(columns)

    def _format_predictions(self, outputs: Array) -> list[str]:
        if isinstance(task := self._model.task, Classification):
            return list(self._label_cells[task.predict_class_indices(outputs)])
        values = task.decode(outputs).reshape(len(outputs), -1)
        if isinstance(task, Regression) and min(task.scales) > MIN_ROUNDED_SCALE:
            # Keep the digits that float32 outputs resolve, relative to each target's scale.
            factors = 10 ** np.maximum(SIGNIFICANT_DIGITS - np.ceil(np.log10(task.scales)), 0)
            values = np.rint(values * factors) / factors
        return format_matrix(values)


class StreamingScorer:
    """Accumulates the metrics of labelled rows in constant memory."""

    def __init__(self, model: Model) -> None:
        is_regression = model.task.kind == "regression"
        self._task = model.task
        self._spec = MetricSpec(model.network.activations[-1], model.settings.cost, is_regression)
        self._sums: MetricSums | None = None
        self._target_moments = np.zeros((2, model.task.output_count))
        self.unscored: Counter[str] = Counter()  # Row counts by the reason.

    def add_samples(self, samples: Samples, outputs: Array) -> None:
        if not len(outputs):
            return
        try:
            targets = self._task.encode(samples)
        except NunnError as error:  # Invalid labels must not prevent the predictions.
            self.unscored[str(error)] += len(outputs)
            return
        sums = compute_metric_sums(outputs, targets, self._spec)
        self._sums = self._sums.add(sums) if self._sums else sums
        if self._spec.is_regression:
            self._target_moments += [(targets.astype(float) ** n).sum(axis=0) for n in (1, 2)]

    def compute_scores(self) -> Scores | None:
        if not self._sums:
            return None
        mean, mean_square = self._target_moments / self._sums.sample_count
        variance = mean_square - mean**2
        variance[variance < 1e-12 * mean_square] = 0  # The rounding error of a constant target.
        return self._task.compute_scores(self._sums, self._spec.cost, variance)
