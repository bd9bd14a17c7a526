"""nunn-mnist: train or score a network on MNIST, or on similar data."""

from typing import Any

from nunn.cli.common import define_command
from nunn.cli.imports import import_without_gc
from nunn.cli.training.options import DATA_OPTIONS, create_run_options


@define_command("nunn-mnist", params=[*DATA_OPTIONS, *create_run_options()])
def main(**options: Any) -> None:
    """Train a multilayer perceptron on MNIST, or on data like it, and score it after each epoch.

    Without -p or --dataset, a new model trains on the IDX files here, or on the bundled sample.

    \b
      nunn-mnist                                       try the bundled sample
      nunn-mnist -p ./mnist -hl 300 -s model.json      train and save
      nunn-mnist -p ./mnist -l model.json -n           score a saved model
      nunn-mnist --dataset mnist --preset fast         a modern recipe
    """
    import_without_gc("nunn.cli.training.command").run_command(options, selects_on_test=True)
