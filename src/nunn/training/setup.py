"""The one way to get a model that is ready to train: a new one, or an existing one."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from nunn.core import auto_preset
from nunn.core.dataset import Samples, ValidationSplit
from nunn.core.downsampling import MIN_SIDE, can_downsample, downsample_network, upsample_network
from nunn.core.initializers import initialize_network
from nunn.core.model import Model
from nunn.core.network import Network, check_topology
from nunn.core.preprocessing import Preprocessor, fit_preprocessor
from nunn.core.presets import AUTO_PRESET, HANDWRITING_OPTIONS
from nunn.core.scaling import infer_square_shape
from nunn.core.settings import OPTIONS, Settings, draw_seed, resolve_settings, validate_options
from nunn.core.task_fitting import fit_task, get_task_defaults, infer_task_kind
from nunn.core.tasks import Task, create_default_task
from nunn.errors import NunnError, SettingsError

# A model file does not pass on keep="last", with which a bad run would replace a good model.
LOADED_MODEL_DEFAULTS = {"keep": "best"}
STRUCTURAL_SETTINGS = ("hidden_layers", "activation", "output_activation")
# An option of these groups shows that the user has a recipe of their own.
RECIPE_GROUPS = ("network", "training", "regularization")


class _DataChoices(NamedTuple):
    """What a `ModelSpec` decides once it sees the training data."""

    settings: Settings
    task_kind: str
    preset: str | None
    split: ValidationSplit | None


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """The requested model. In rising precedence: `base`, `defaults`, a preset, `overrides`."""

    overrides: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)  # Those of the calling interface.
    base: Model | None = None  # A model to train further.
    topology: tuple[int, ...] | None = None  # Explicit layer sizes, from input to output.
    input_scale: float | None = None
    is_new_data: bool = False  # `base` was trained on other data, so its split does not bind.
    fallback_seed: int = field(default_factory=draw_seed)  # Makes `build_model` repeatable.

    def __post_init__(self) -> None:
        object.__setattr__(self, "overrides", validate_options(self.overrides))
        scale = self.input_scale
        if scale is not None and not (isinstance(scale, numbers.Real) and 0 < scale < math.inf):
            raise SettingsError(f"`input_scale` must be a positive number, not {scale!r}")
        if self.topology:
            check_topology(self.topology)

    def get_preset(self, train: Samples) -> str | None:
        """Return the preset in force. nuNN has no defaults for tables, so they get "auto"."""
        if "preset" in self.overrides or self._is_fitted:
            return self.overrides.get("preset")
        options = {**self.defaults, **self.overrides}
        has_recipe = self._get_fixed_topology() or any(
            OPTIONS[name].group in RECIPE_GROUPS
            and name != "seed"
            and (name, value) != ("online", False)
            for name, value in options.items()
        )
        default = None if has_recipe or not train.is_tabular else AUTO_PRESET
        return options.get("preset") or default

    def resolve_settings(self, recipe: Mapping[str, Any] | None = None) -> Settings:
        """Return the settings, or raise on a conflict. `recipe` has those that the data implies."""
        base = self.base.settings if self.base else Settings(seed=self.fallback_seed)
        overrides = dict(self.overrides)
        if topology := self._get_fixed_topology():
            if overrides.setdefault("hidden_layers", topology[1:-1]) != topology[1:-1]:
                raise _create_conflict_error("hidden_layers", topology[1:-1], overrides)
            if self._is_fitted and "hidden_layers" not in self.overrides:
                del overrides["hidden_layers"]  # So that a preset for other layers is refused.
        settings = resolve_settings(overrides, resolve_settings(self.defaults, base), recipe)
        if self.base and self._is_fitted:
            for name in STRUCTURAL_SETTINGS:
                if getattr(settings, name) != getattr(base, name):
                    raise _create_conflict_error(name, getattr(base, name), overrides, settings)
            if overrides.get("task", "auto") not in ("auto", self.base.task.kind):
                raise _create_conflict_error("task", self.base.task.kind, overrides)
        elif topology and topology[-1] == 1 and settings.output_activation == "softmax":
            if "output_activation" in overrides:
                raise SettingsError("the softmax of a single output is always 1; use sigmoid")
            return replace(settings, output_activation="sigmoid")  # The softmax of two classes.
        return settings

    def resolve_data_settings(self, train: Samples) -> tuple[Settings, str]:
        """Return the final settings for `train`, and the kind of task. Nothing is fitted."""
        return self._choose_for_data(train)[:2]

    def build_model(self, train: Samples | None = None) -> Model:
        """Return the model to train on `train`. Without data, it needs `base` or `topology`."""
        base, topology = self.base, self._get_fixed_topology()
        if train is None:
            settings = self.resolve_settings()
            if base:
                return _replace_settings(base, settings)
            assert topology
            task = create_default_task(topology[-1], settings.task)
            settings = self.resolve_settings(get_task_defaults(task.kind, self.overrides))
            preprocessor = Preprocessor(topology[:1], float(self.input_scale or 1))
            return self._create_model(settings, preprocessor, task)

        settings, kind, preset, split = self._choose_for_data(train)
        if base and self._is_fitted:
            model = adapt_foreign_model(_replace_settings(base, settings), train)
        else:
            rows = split.rows[0] if split else slice(None)
            output_count = topology[-1] if topology else None
            task = fit_task(train, kind, output_count, settings.output_activation, rows)
            is_auto = preset == AUTO_PRESET
            encoding = auto_preset.choose_table_encoding(train, kind) if is_auto else {}
            preprocessor = fit_preprocessor(
                train, self.input_scale, rows=rows, keeps_width=bool(topology), **encoding
            )
            model = self._create_model(settings, preprocessor, task)
        model = replace(model, split=split)
        model = self._prepare_augmentation(model) if settings.augment else model
        return self._prepare_downsampling(model) if settings.downsample > 1 else model

    @property
    def _is_fitted(self) -> bool:
        return self.base is not None and self.base.is_fitted

    def _choose_for_data(self, train: Samples) -> _DataChoices:
        requested, topology = self.resolve_settings(), self._get_fixed_topology()
        if self.base and self._is_fitted:
            kind, fixed = self.base.task.kind, {*STRUCTURAL_SETTINGS, "cost"}
        else:
            output_count = topology[-1] if topology else None
            kind, fixed = infer_task_kind(train, requested.task, output_count), set()
        split = _create_split(requested, len(train), None if self.is_new_data else self.base)
        preset, recipe = self.get_preset(train), {}
        if preset == AUTO_PRESET:
            recipe = auto_preset.choose_recipe(train, kind, split)
            if "validation" in self.overrides:  # Let the requested samples select the epoch.
                recipe.pop("keep", None)
        elif preset and not auto_preset.is_handwriting(train):
            recipe = {name: OPTIONS[name].default for name in HANDWRITING_OPTIONS}
        recipe |= get_task_defaults(kind, self.overrides)
        settings = self.resolve_settings({n: v for n, v in recipe.items() if n not in fixed})
        settings = replace(settings, validation=split.validation_count if split else 0)
        return _DataChoices(settings, kind, preset, split)

    def _get_fixed_topology(self) -> tuple[int, ...] | None:
        return self.base.network.topology if self.base else self.topology

    def _create_model(self, settings: Settings, preprocessor: Preprocessor, task: Task) -> Model:
        topology = (preprocessor.output_count, *settings.hidden_layers, task.output_count)
        if (expected := self._get_fixed_topology()) and expected[0] != topology[0]:
            raise NunnError(
                f"the model takes {expected[0]} inputs, but the data has {topology[0]} per sample; "
                "use a model made for this data"
            )
        if self.base:
            pairs = zip(self.base.network.layers, settings.activations, strict=True)
            network = Network(tuple(replace(layer, activation=name) for layer, name in pairs))
        else:
            rng = np.random.default_rng(settings.seed)
            is_one_hot = task.kind == "classification"
            network = initialize_network(
                topology, settings.activations, settings.init, rng, is_one_hot
            )
        return Model(network, settings, preprocessor, task)

    def _prepare_augmentation(self, model: Model) -> Model:
        """An explicit `augment` declares flat rows to be square images; a preset does not."""
        shape, is_explicit = model.preprocessor.input_shape, "augment" in self.overrides
        shape = infer_square_shape(shape) if is_explicit else shape
        if len(shape) != 2:
            raise SettingsError(
                f"{'`augment`' if is_explicit else 'the preset'} distorts grey images, and this "
                f"data has samples of shape {shape}; set `augment` to 0, or shape the data as "
                "samples x height x width"
            )
        return replace(model, preprocessor=replace(model.preprocessor, input_shape=shape))

    def _prepare_downsampling(self, model: Model) -> Model:
        """Tie each block's weights. Where that cannot be done, only an explicit option raises."""
        shape, network = model.preprocessor.input_shape, model.network
        cause = f"needs grey images with even sides from {MIN_SIDE}, not samples of shape {shape}"
        if can_downsample(shape):
            tied = upsample_network(downsample_network(network, shape[1]), shape[1])
            if not self._is_fitted:
                return replace(model, network=tied)
            if np.array_equal(tied.layers[0].weights, network.layers[0].weights):
                return model
            cause = "would discard what this model learned at full size"
        if "downsample" in self.overrides:
            raise SettingsError(f"`downsample` {cause}; omit it")
        return replace(model, settings=replace(model.settings, downsample=1))


def adapt_foreign_model(model: Model, samples: Samples) -> Model:
    """nuNN's own files record no input scale, and nuNN divides every image by 255."""
    is_foreign = model.network.dtype == np.float64 and model.preprocessor.input_scale == 1
    if is_foreign and samples.inputs.shape[1] == model.preprocessor.feature_count:
        fitted = fit_preprocessor(samples) if len(samples.shape) > 1 else None
        if fitted and fitted.takes_pixels:
            return replace(model, preprocessor=fitted)
    return model


def _replace_settings(model: Model, settings: Settings) -> Model:
    state = model.optimizer_state if settings.optimizer == model.settings.optimizer else None
    return replace(model, settings=settings, optimizer_state=state, resume_state=None)


def _create_split(
    settings: Settings, sample_count: int, base: Model | None
) -> ValidationSplit | None:
    """A trained model has seen every sample outside its own split, so that cannot change."""
    count = settings.validation
    count = math.ceil(round(count * sample_count, 6)) if isinstance(count, float) else count
    split, previous = ValidationSplit(count, sample_count) if count else None, base and base.split
    if previous and previous.sample_count != sample_count:
        if split:
            raise SettingsError(
                f"the model's validation split is of {previous.sample_count:,} samples, but this "
                f"data has {sample_count:,}; set `validation` to 0 to train it on other data"
            )
    elif split != previous and base and (previous or base.epochs_trained):
        raise SettingsError(
            f"`validation` {count} differs from the model's `validation` "
            f"{previous.validation_count if previous else 0}; omit it or train a new model"
        )
    if count >= sample_count:
        raise SettingsError(
            f"`validation` {count:,} leaves none of the {sample_count:,} samples to train on; "
            "hold out fewer"
        )
    return split


def _create_conflict_error(
    name: str, expected: Any, overrides: Mapping[str, Any], settings: Settings | None = None
) -> SettingsError:
    found = overrides[name] if name in overrides else getattr(settings, name)
    source = f"`{name}`" if name in overrides else f"`preset` {overrides.get('preset')}"
    return SettingsError(
        f"the model has `{name}` {OPTIONS[name].format(expected)}, not "
        f"{OPTIONS[name].format(found)}; omit {source}, or train a new model"
    )
