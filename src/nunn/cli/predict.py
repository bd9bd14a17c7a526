"""nunn-predict: write a model's predictions as CSV."""

import csv
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from nunn.cli.common import (
    PATH_TEXT,
    define_command,
    print_error,
    resolve_model_path,
    spell_options,
)
from nunn.cli.progress import DownloadProgress, log_to_stderr
from nunn.cli.signals import raise_on_signals
from nunn.errors import NunnError, SettingsError
from nunn.files import expand_path, is_same_file, open_atomically, translate_write_errors

if TYPE_CHECKING:
    from nunn.data.streaming import Batch
    from nunn.experiments.prediction import PredictionWriter


@define_command("nunn-predict", spellings={"path": "INPUT"})
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH_TEXT)
@click.option(
    "-l",
    "--load",
    required=True,
    metavar="MODEL",
    type=PATH_TEXT,
    help="The model file; digits is the bundled one.",
)
@click.option(
    "-o",
    "--output",
    default="-",
    metavar="FILE",
    type=PATH_TEXT,
    help="Write to this file, not to stdout.",
)
@click.option("--probabilities", is_flag=True, help="Add a column per class.")
@click.option("--header", default="", metavar="NAMES", help="Rename the columns: ImageId,Label.")
@click.option(
    "--ignore",
    multiple=True,
    metavar="COLUMN",
    help="Exclude a column of a table that has no header. Repeatable.",
)
def main(
    inputs: Sequence[str],
    load: str,
    output: str,
    probabilities: bool,
    header: str,
    ignore: tuple[str, ...],
) -> None:
    """Write a row of CSV per sample of INPUT: its identifier and the model's prediction.

    INPUT is a table, image files or directories, or a data set, of which the test part is read.
    If it has labels, the score goes to stderr.

    \b
      nunn-predict -l m.json new.csv
      nunn-predict -l m.json photos/ --probabilities -o labels.csv
      nunn-predict -l m.json digit-recognizer.zip --header ImageId,Label -o submission.csv
    """
    if not all((*inputs, load, output)):  # Usually an unset shell variable.
        raise click.UsageError("a file name is empty")
    if output == "-" and sys.stdout is None:
        raise NunnError("stdout is closed; name a file with -o")
    from nunn.experiments.prediction import PredictionWriter, iterate_inputs
    from nunn.formats.model_file import load_model

    model_path, paths = expand_path(resolve_model_path(load)), [*map(expand_path, inputs)]
    output_path = None if output == "-" else expand_path(output)
    names = [name.strip() for name in next(csv.reader([header], skipinitialspace=True), [])]
    with raise_on_signals(), log_to_stderr(), closing(DownloadProgress()) as progress:
        model = load_model(model_path)
        writer = PredictionWriter(model, probabilities, names)
        if output_path:
            _check_output(output_path, [model_path, *paths], names)
        output_context = (
            open_atomically(output_path) if output_path else nullcontext(sys.stdout.buffer)
        )
        with (
            output_context as file,
            closing(iterate_inputs(paths, model, ignore, progress)) as batches,
        ):
            error_count = _write_batches(batches, writer, file, output_path or "stdout")
    _print_summary(writer)
    sys.exit(1 if error_count else 0)


def _check_output(output: Path, inputs: Sequence[Path], header: list[str]) -> None:
    if not output.is_file():
        return
    if any(is_same_file(output, path) for path in inputs):
        raise SettingsError(f"-o {output} would overwrite an input; choose another name")
    if any(output.resolve().is_relative_to(path.resolve()) for path in inputs):
        with output.open(encoding="utf-8", errors="replace") as file:
            cells = [*file.readline(10_000).strip().split(","), ""]
        is_previous_output = cells[1] == header[1] if header else cells[1].startswith("prediction")
        if not is_previous_output:
            raise SettingsError(f"-o {output} may be part of the input; choose another name")


def _write_batches(
    batches: Iterator["Batch"], writer: "PredictionWriter", file: BinaryIO, name: Path | str
) -> int:
    """Return the number of files that could not be read."""
    error_count = 0
    for batch in batches:
        for note in batch.notes:
            click.echo(spell_options(note), err=True)
        for error in batch.errors:
            print_error(error)
        error_count += len(batch.errors)
        for data in writer.format_batch(batch) if len(batch.samples) else ():
            with translate_write_errors(name):
                file.write(data)
                file.flush()
    if not writer.row_count:
        raise NunnError("the input has no readable samples")
    return error_count


def _print_summary(writer: "PredictionWriter") -> None:
    for note in writer.category_notes.values():
        print_error(note, "Warning")
    for reason, count in writer.scorer.unscored.items():
        print_error(f"{count:,} labelled sample(s) were not scored: {reason}", "Warning")
    if scores := writer.scorer.compute_scores():
        from nunn.cli.training.summary import format_rows, format_scores

        rows = {"Scored": f"{scores.sample_count:,} labelled samples"} | format_scores(scores)
        click.echo(format_rows(rows.items()), err=True)
