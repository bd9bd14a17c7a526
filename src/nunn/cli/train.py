"""nunn-train: train a network on the user's own data."""

from typing import Any

import click

from nunn.cli.common import PATH_TEXT, define_command
from nunn.cli.training.options import DATA_OPTIONS, create_run_options

DATA_ARGUMENT = click.Argument(["data"], type=PATH_TEXT, required=False)


@define_command(
    "nunn-train",
    params=[DATA_ARGUMENT, *create_run_options(), *DATA_OPTIONS],
    spellings={"path": "DATA"},
)
def main(data: str | None, **options: Any) -> None:
    """Train a multilayer perceptron on DATA, with settings that suit it (--preset auto).

    DATA is a table (CSV, Parquet, xlsx), a directory with a subdirectory of images per class,
    NumPy or IDX files, or an archive of any of these.

    \b
      nunn-train penguins.csv -s m.json --report run.html
      nunn-train mpg.csv --target mpg -s m.json
      nunn-train photos/ -s m.json
      nunn-train my-digits/ --load digits -s mine.json
    """
    if data is not None:
        if options["training_files_path"] is not None:
            raise click.UsageError("DATA and -p both name the data; omit one")
        options["training_files_path"] = data
    alternatives = ("training_files_path", "dataset", "load", "resume", "list_devices")
    if data is None and not any(options[name] for name in alternatives):
        raise click.UsageError("name the data to train on, as in: nunn-train table.csv")
    from nunn.cli.training.command import run_command

    run_command(options, program="nunn-train", defaults={"preset": "auto"})
