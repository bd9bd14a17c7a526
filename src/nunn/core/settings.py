"""The one option schema. To add a training option, add a field to `Settings`.

Model files and run logs store the fields by name.
"""

import difflib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from nunn.core.activations import ACTIVATIONS, HIDDEN_ACTIVATIONS
from nunn.core.initializers import INITIALIZERS
from nunn.core.losses import LOSSES
from nunn.core.network import check_topology
from nunn.core.optimizers import OPTIMIZERS
from nunn.core.options import Option
from nunn.core.presets import AUTO_PRESET, PRESETS
from nunn.core.schedules import SCHEDULES
from nunn.core.tasks import TASKS
from nunn.errors import SettingsError

FULL_BATCH = 0
BACKEND_NAMES = ("auto", "cpu", "numpy", "opencl")
MAX_COUNT = 10**9


def _declare(default: Any, group: str, label: str, help: str, flags: str = "", **rules: Any) -> Any:
    metadata = {"group": group, "label": label, "help": help, "flags": tuple(flags.split())}
    return field(default=default, metadata=metadata | rules)


# fmt: off
@dataclass(frozen=True)
class Settings:
    """The defaults are nuNN's. `resolve_settings` also fills in the dependent ones."""

    hidden_layers: tuple[int, ...] = _declare(
        (300,), "network", "Hidden layers", "Add a hidden layer of N neurons.",
        "-hl --hidden_layer")
    activation: str = _declare(
        "sigmoid", "network", "Activation", "The hidden layers' activation.", "-a --activation",
        choices=HIDDEN_ACTIVATIONS)
    output_activation: str = _declare(
        "sigmoid", "network", "Output activation", "The output layer's activation.",
        choices=ACTIVATIONS)
    cost: str = _declare("mse", "training", "Cost", "The loss function.", choices=LOSSES)
    online: bool = _declare(
        False, "network", "Online model", "The neuron-by-neuron model, updated after each sample.",
        "--mlp")
    optimizer: str = _declare(
        "sgd", "training", "Optimizer", "The update rule.", choices=OPTIMIZERS)
    learning_rate: float = _declare(
        0.025, "training", "Learning rate", "The peak rate; with adam, 0.001 unless given.",
        "-r --learning_rate --learningRate", maximum=1e38)
    momentum: float = _declare(
        0.5, "training", "Momentum", "SGD's momentum, from 0 to below 1.", "-m --momentum",
        maximum=1)
    epochs: int = _declare(
        100, "training", "Epochs", "Passes over the training data.", "-e --epoch_cnt --epoch_num",
        minimum=1, maximum=MAX_COUNT)
    batch: int = _declare(
        100, "training", "Batch size", "Samples per update: 1 is online, 0 or full is all.",
        "-b --batch", maximum=MAX_COUNT)
    init: str = _declare(
        "auto", "network", "Initializer", "How the weights are initialised.", choices=INITIALIZERS)
    schedule: str = _declare(
        "constant", "training", "Schedule", "The learning rate schedule.", choices=SCHEDULES)
    weight_decay: float = _declare(
        0.0, "regularization", "Weight decay", "Decoupled weight decay, as in AdamW.", maximum=1000)
    l2_penalty: float = _declare(
        0.0, "regularization", "L2 penalty",
        "Add this times each weight to its gradient (coupled weight decay).", maximum=1000)
    dropout: float = _declare(
        0.0, "regularization", "Dropout", "The fraction of hidden outputs to drop.", maximum=1)
    label_smoothing: float = _declare(
        0.0, "regularization", "Label smoothing",
        "The fraction of each target to spread over all classes.", maximum=1)
    augment: float = _declare(
        0.0, "regularization", "Augmentation",
        "The strength of random distortions of the training images.", maximum=5)
    downsample: int = _declare(
        1, "training", "Downsampling",
        "2 trains faster, on images of half the size. The model still takes whole images.",
        minimum=1, maximum=2)
    hard_mining: float = _declare(
        0.0, "training", "Hard example mining",
        "Draw this fraction of each epoch with a preference for high errors.", maximum=1)
    weight_averaging: float = _declare(
        0.0, "regularization", "Weight averaging",
        "Average the weights over this last fraction of the epochs.", maximum=1)
    class_weight: str = _declare(
        "none", "data", "Class weights", "balanced weights each class by its inverse frequency.",
        choices=("none", "balanced"))
    task: str = _declare(
        "auto", "data", "Task", "What to predict. auto decides from the target's values.",
        choices=("auto", *TASKS))
    validation: int | float = _declare(
        0, "stopping", "Validation samples",
        "Hold out this count or fraction of the training samples, to select the epoch.",
        maximum=MAX_COUNT, accepts_fraction=True)
    patience: int = _declare(
        0, "stopping", "Patience", "Stop after N epochs without a lower validation error.",
        maximum=MAX_COUNT)
    keep: str = _declare(
        "best", "stopping", "Epoch to keep", "Which epoch's model to keep.",
        choices=("best", "last"))
    seed: int = _declare(
        0, "training", "Seed", "The seed of all randomness; drawn at random unless given.",
        maximum=2**63 - 1)
    threads: int = _declare(
        0, "machine", "Threads", "The maximum thread count; 0 uses as many as help.", maximum=256)
    backend: str = _declare(
        "auto", "machine", "Back end", "Where to compute. auto uses a GPU only if it is faster.",
        choices=BACKEND_NAMES)
    device: str = _declare("", "machine", "Device", "A GPU's index, or part of its name.")
    # fmt: on

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, OPTIONS[name].validate(value))
        check_topology((1, *self.hidden_layers, 1))
        if self.online and self.batch != 1:
            raise SettingsError(
                f"`online` updates after every sample; omit `batch` {self.batch}, "
                "or use the matrix model"
            )
        if self.learning_rate * self.weight_decay >= 1:
            raise SettingsError(
                "`learning_rate` times `weight_decay` is 1 or more, which erases the weights; "
                "lower one of them"
            )

    @property
    def activations(self) -> tuple[str, ...]:
        return (*(self.activation for _ in self.hidden_layers), self.output_activation)

    def get_batch_size(self, sample_count: int) -> int:
        return sample_count if self.batch == FULL_BATCH else min(self.batch, sample_count)


# `preset` is an option but no setting: it expands to the settings that it names.
OPTIONS: dict[str, Option] = {
    "preset": Option(
        "preset", None, "Preset", "A tuned set of options. Explicit options take precedence.",
        "network", flags=("--preset",), choices=(AUTO_PRESET, *PRESETS))
} | {
    item.name: Option(
        item.name, item.default, kind=type(item.default),
        **{**item.metadata, "flags": item.metadata["flags"] or (f"--{item.name}",)})
    for item in fields(Settings)
}  # fmt: skip
# These describe the machine of one run, so a model does not pass them on to the next.
MACHINE_SETTINGS = tuple(name for name, option in OPTIONS.items() if option.group == "machine")


def validate_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the validated options. Those that are None count as not given."""
    for name in options.keys() - OPTIONS.keys():
        matches = difflib.get_close_matches(name, OPTIONS, n=1)
        hint = f"did you mean {matches[0]}?" if matches else f"the options are {', '.join(OPTIONS)}"
        raise SettingsError(f"unknown option {name!r}; {hint}")
    return {name: OPTIONS[name].validate(v) for name, v in options.items() if v is not None}


def resolve_settings(
    overrides: Mapping[str, Any],
    base: Settings | None = None,
    recipe: Mapping[str, Any] | None = None,
) -> Settings:
    """Merge, in rising precedence: `base` or the defaults, a `preset`, `recipe` and `overrides`.

    `recipe` has the settings that the data implies, such as those of the preset "auto".
    """
    overrides, recipe = validate_options(overrides), recipe or {}
    base = base or Settings(seed=draw_seed())
    implied = {**PRESETS.get(overrides.pop("preset", ""), {}), **recipe}
    if overrides.get("optimizer") not in (None, implied.get("optimizer")):
        implied.pop("learning_rate", None)  # It was tuned for the other optimizer.
    if overrides.get("patience"):
        implied.pop("keep", None)  # An early stop comes after the best epoch.
    if overrides.get("online"):
        implied["batch"] = 1
    options = implied | overrides

    values = {name: value for name, value in vars(base).items() if name not in MACHINE_SETTINGS}
    if options.get("device"):
        values["backend"] = "opencl"
    if (optimizer := options.get("optimizer", base.optimizer)) != base.optimizer:
        values["learning_rate"] = OPTIMIZERS[optimizer].default_learning_rate
    if base.online and (options.get("online") is False or options.get("batch", 1) != 1):
        values |= {"online": False, "batch": Settings.batch}
    if options.get("validation") == 0:
        values["patience"] = 0
    values |= options
    if "weight_decay" in recipe and "weight_decay" not in overrides:
        # The decay per step is the product of the two, and a recipe's may be near its limit.
        factor = max(1, values["learning_rate"] / recipe["learning_rate"])
        values["weight_decay"] = float(f"{recipe['weight_decay'] / factor:.2g}")
    return Settings(**values)


def draw_seed() -> int:
    return int.from_bytes(os.urandom(8)) % 10**9  # Importing `secrets` would slow `--help`.
