"""The training commands' options. None has a default: a loaded model or a preset may supply it."""

from collections.abc import Collection
from typing import Any

import click

from nunn.cli.common import PATH_TEXT
from nunn.core.options import Option
from nunn.core.settings import OPTIONS
from nunn.data.catalog import DATASET_NAMES
from nunn.experiments.config import TEST_SIZE


class UncheckedChoice(click.Choice[str]):
    """Listed in the help and completed by the shell. `Option.parse` does the validation."""

    def convert(self, value: Any, *_: Any, **__: Any) -> Any:
        return value


def create_option(
    flags: str, help: str, metavar: str = "", choices: Collection[str] = (), **attributes: Any
) -> click.Option:
    """Without `metavar` or `choices`, the option is a flag."""
    name = next(flag[2:] for flag in flags.split() if flag.startswith("--"))
    if choices:
        attributes["type"] = UncheckedChoice(list(choices))
    elif metavar:
        attributes |= {"metavar": metavar, "type": PATH_TEXT if metavar in ("FILE", "DIR") else str}
    else:
        attributes |= {"is_flag": True}
    return click.Option([*flags.split(), name], help=help, **attributes)


def _create_setting_option(option: Option) -> click.Option:
    shows_default = option.default and option.kind is not bool
    help = option.help + f" [default: {option.format(option.default)}]" * bool(shows_default)
    metavar = {bool: "", int: "N", tuple: "N", float: "X", str: "ID"}[option.kind]
    flags, is_repeatable = " ".join(option.flags), option.kind is tuple
    return create_option(flags, help, metavar, option.choices, multiple=is_repeatable)


DATA_OPTIONS = (
    create_option(
        "-p --training_files_path",
        "The data's directory, file or archive.",
        "DIR",
    ),
    create_option("--dataset", "A named data set, downloaded once.", choices=DATASET_NAMES),
    create_option("-tri --training_imgsfn", "The training images' file under -p.", "NAME"),
    create_option("-trl --training_lblsfn", "The training labels' file under -p.", "NAME"),
    create_option("-ti --test_imgsfn", "The test images' file under -p.", "NAME"),
    create_option("-tl --test_lblsfn", "The test labels' file under -p.", "NAME"),
)


def create_run_options() -> list[click.Option]:
    settings: dict[str, list[click.Option]] = {}
    for option in OPTIONS.values():
        settings.setdefault(option.group, []).append(_create_setting_option(option))
    return [
        create_option(
            "--target",
            "The column to predict: a name, a number from 1, first, last, or a range such as 3-12. "
            "Repeatable.",
            "COLUMN",
            multiple=True,
        ),
        create_option("--ignore", "Exclude a column. Repeatable.", "COLUMN", multiple=True),
        create_option(
            "--include",
            "Keep a column that looks like row numbers or identifiers. Repeatable.",
            "COLUMN",
            multiple=True,
        ),
        _create_setting_option(TEST_SIZE),
        *(*settings["data"], *settings["network"]),
        create_option("-M --matrix", "The batched model. This is the default."),
        create_option("-c --use_cross_entropy", "Short for --cost cross_entropy."),
        *(*settings["training"], *settings["regularization"], *settings["stopping"]),
        create_option(
            "-l --load",
            "Start from this model, with its settings and data as defaults; digits is the bundled "
            "one. With -n, repeat it to compare models.",
            "FILE",
            multiple=True,
        ),
        create_option("--resume", "Finish the interrupted run of this checkpoint.", "FILE"),
        create_option("-n --skip_training", "Only score the loaded model."),
        create_option("-s --save", "Save the model, with checkpoints during training.", "FILE"),
        create_option(
            "--log", "Write the settings and each epoch's metrics as JSON Lines.", "FILE"
        ),
        create_option("--report", "Write a self-contained HTML report.", "FILE"),
        *settings["machine"],
        create_option("-g --opencl", "Short for --backend opencl."),
        create_option("--list_devices", "List the OpenCL devices and exit."),
    ]
