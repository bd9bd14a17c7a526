"""The base class of the estimators: fit, predict, score and save."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from nunn.backends.protocol import Predictor
from nunn.backends.registry import create_predictor
from nunn.core.activations import ACTIVATIONS
from nunn.core.arrays import Array
from nunn.core.dataset import Label, Samples
from nunn.core.model import Model
from nunn.core.preprocessing import Preprocessor
from nunn.core.settings import MACHINE_SETTINGS, Settings, resolve_settings, validate_options
from nunn.core.tasks import Task
from nunn.errors import DivergedError, NunnError, SettingsError
from nunn.estimators.history import History, HistoryRecorder
from nunn.estimators.inputs import convert_inputs, convert_samples, to_numeric_array
from nunn.estimators.pickling import PICKLED_SPEC_FIELDS, decode_model, encode_model
from nunn.estimators.progress import create_displays
from nunn.estimators.sample_weights import apply_class_weights, validate_sample_weights
from nunn.files import check_writable, expand_path
from nunn.formats.model_file import save_model
from nunn.training.callbacks import Callback
from nunn.training.checkpoints import CheckpointWriter
from nunn.training.evaluation import evaluate_model
from nunn.training.fine_tuning import prepare_fine_tuning, restore_replay
from nunn.training.setup import LOADED_MODEL_DEFAULTS, ModelSpec
from nunn.training.trainer import Trainer


class Estimator:
    """A `Model`, and the `ModelSpec` from which the next `fit` starts.

    `topology` lists the layer sizes from input to output. Without it, the first `fit` takes both
    ends from the data. `options` are a `preset` and the fields of `Settings`, such as
    `hidden_layers`, `activation` and `learning_rate`. Inputs are multiplied by `input_scale`,
    which the first `fit` chooses unless it is given.
    """

    DEFAULTS: ClassVar[Mapping[str, Any]] = {}  # Those that differ from nuNN's.
    IS_ONLINE: ClassVar[bool] = False
    ACCEPTS_TRANSPOSED: ClassVar[bool] = False  # Whether X may have a column per sample.

    _spec: ModelSpec
    _model: Model | None = None
    _predictor: Predictor | None = None
    _checkpoint_path: Path | None = None  # The file that a resumed fit overwrites.

    def __init__(
        self,
        topology: Sequence[int] | None = None,
        *,
        seed: int | None = None,
        input_scale: float | None = None,
        **options: Any,
    ) -> None:
        self.history = History()  # Of the latest fit, even an interrupted one.
        sizes = None if topology is None else _validate_topology(topology)
        overrides = self._get_overrides({"seed": seed, **options})
        self._set_spec(ModelSpec(overrides, self.DEFAULTS, None, sizes, input_scale))

    @classmethod
    def from_spec(cls, spec: ModelSpec) -> Self:
        self = cls()
        self._set_spec(spec)
        return self

    @classmethod
    def from_model(cls, model: Model, path: Path | None = None) -> Self:
        """Wrap the content of a model file, without the machine settings that trained it."""
        self = cls.from_spec(ModelSpec(defaults=LOADED_MODEL_DEFAULTS, base=model))
        self._checkpoint_path = path
        return self

    def fit(
        self,
        X: Any,
        y: Any = None,
        epochs: int | None = None,
        learning_rate: float | None = None,
        *,
        sample_weight: Any = None,
        test: tuple[Any, Any] | Samples | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
        callbacks: Sequence[Callback] = (),
        verbose: int = False,
        progress: bool | None = None,
        **options: Any,
    ) -> History:
        """Train, continuing any earlier fit, and return each epoch's metrics.

        `options` are those of the constructor, and stay in force. For this call only,
        `validation` may also be a pair (X, y), and `class_weight` a dict from label to weight.
        `test`, a pair (X, y), is evaluated after each epoch and selects nothing.

        The model is saved to `checkpoint` as it trains. `resume` finishes an interrupted fit on
        the same data, bit for bit. `verbose` prints about ten lines or, if it is a number, a line
        per that many epochs. `progress` shows a bar, by default in a terminal or a notebook.
        """
        displays, user_callbacks = (
            create_displays(verbose, progress),
            _validate_callbacks(callbacks),
        )
        train = self._convert_samples(X, y, self._get_sized_model())
        if sample_weight is not None:
            train = replace(train, weights=validate_sample_weights(sample_weight, len(train)))
        class_weights = _pop_instance(options, "class_weight", Mapping)
        validation = _pop_instance(options, "validation", tuple | list | Samples)
        if validation is not None and not self._is_trained:
            options["validation"] = 0  # The pair replaces a split that the constructor asked for.
        options |= {"epochs": epochs, "learning_rate": learning_rate}
        overrides = self._get_overrides(options)
        spec = replace(self._spec, overrides={**self._spec.overrides, **overrides})
        if resume:
            model = self._get_resumable_model(overrides)
            train = restore_replay(model, train)
        else:
            model, train = prepare_fine_tuning(spec, train)
            model = replace(model, data=None)  # A loaded model's record describes other data.
        if class_weights:
            train = apply_class_weights(train, model.task, class_weights)
        trainer = Trainer(
            model,
            train,
            validation=self._convert_pair("validation", validation, model),
            test=self._convert_pair("test", test, model),
            evaluates_initial_model=self._is_trained,
        )
        writer = None
        if checkpoint is not None:
            check_writable(path := expand_path(os.fspath(checkpoint)))
            writer = CheckpointWriter(path, self._checkpoint_path if resume else None)
        self._spec = spec
        self._run_trainer(trainer, writer, [*displays, *user_callbacks])
        return self.history

    def outputs(self, X: Any) -> Array:
        """Return the last layer's outputs: a row per sample, or a vector for an unbatched one."""
        outputs, is_unbatched, _ = self._compute_outputs(X)
        return outputs[0] if is_unbatched else outputs

    def predict(self, X: Any) -> Any:
        """Return each sample's label or value, or only one for an unbatched sample."""
        outputs, is_unbatched, task = self._compute_outputs(X)
        predictions = task.decode(outputs)
        if is_unbatched:
            return predictions.item() if predictions.ndim == 1 else predictions[0]
        return predictions

    def predict_proba(self, X: Any) -> Array:
        """Return a probability for each of `labels`. Those of classes sum to 1."""
        outputs, is_unbatched, task = self._compute_outputs(X)
        activation = self._settings.output_activation
        if activation == "linear" and not self.model.epochs_trained:  # Imported logits.
            is_multiclass = task.kind == "classification" and task.output_count > 1
            activation = "softmax" if is_multiclass else "sigmoid"
            outputs = ACTIVATIONS[activation].forward(outputs)
        return task.compute_probabilities(outputs[0] if is_unbatched else outputs, activation)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the accuracy, from 0 to 1, or R² for a regression."""
        scores = evaluate_model(self.model, self._convert_samples(X, y, self.model))
        accuracy = (scores.sample_count - scores.error_count) / scores.sample_count
        return accuracy if scores.r2 is None else scores.r2

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `nunn.load` and every command open, or an .onnx export."""
        save_model(self.model, expand_path(os.fspath(path)))

    def set_weights(self, weights: Sequence[Any], biases: Sequence[Any]) -> None:
        """Replace every layer's `weights` and `biases`, and reset the optimizer state."""
        model, spec = self.model, self._spec
        arrays = [to_numeric_array(a, "weights").astype(np.float32) for a in (*weights, *biases)]
        shapes = [array.shape for array in (*self.weights, *self.biases)]
        if [a.shape for a in arrays] != shapes or not all(np.isfinite(a).all() for a in arrays):
            raise NunnError(f"`weights`, then `biases`, must be finite and have shapes {shapes}")
        pairs = zip(arrays, arrays[len(weights) :], strict=False)
        network = model.network.replace_parameters([array for pair in pairs for array in pair])
        model = model.replace_network(network)
        is_trained = self._is_trained
        if not is_trained:  # The first fit still infers the labels, but keeps the input scale.
            base = replace(model, preprocessor=Preprocessor(network.topology[:1]))
            self._spec = replace(spec, base=base, input_scale=model.preprocessor.input_scale)
        self._set_model(model, is_trained)

    @property
    def model(self) -> Model:
        """The content of a model file."""
        if self._model is None:
            raise NunnError("the model has no network yet; call fit, or give it layer sizes")
        return self._model

    @property
    def settings(self) -> Settings:
        return self._settings

    @property
    def topology(self) -> tuple[int, ...]:
        return self.model.network.topology

    @property
    def labels(self) -> tuple[Label, ...]:
        """The classes or, for other tasks, the name of each output."""
        return self.model.task.labels

    @property
    def weights(self) -> list[Array]:
        """For each layer after the input, a read-only matrix with a row per neuron."""
        return [_create_read_only_view(layer.weights) for layer in self.model.network.layers]

    @property
    def biases(self) -> list[Array]:
        return [_create_read_only_view(layer.biases) for layer in self.model.network.layers]

    def __repr__(self) -> str:
        defaults = resolve_settings({**self.DEFAULTS, "online": self.IS_ONLINE})
        sizes = [str(list(self.topology))] if self._model else []
        options = [
            f"{name}={value!r}"
            for name, value in vars(self._settings).items()
            if value != getattr(defaults, name) and not (sizes and name == "hidden_layers")
        ]
        return f"{type(self).__name__}({', '.join(sizes + options)})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        duplicate = object.__new__(type(self))  # Everything but the history is immutable.
        vars(duplicate).update(vars(self), history=copy.deepcopy(self.history), _predictor=None)
        return duplicate

    def __getstate__(self) -> dict[str, Any]:
        """Pickles hold only built-in types, arrays and model files, which later versions read."""
        model, base = encode_model(self._model), self._spec.base
        encoded_base = model if base is self._model else encode_model(base)
        spec = {name: getattr(self._spec, name) for name in PICKLED_SPEC_FIELDS}
        spec["base"] = encoded_base
        return {"model": model, "spec": spec, "history": self.history}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.history, encoded_base = state["history"], state["spec"]["base"]
        self._set_spec(ModelSpec(**state["spec"] | {"base": decode_model(encoded_base)}))
        if state["model"] is not encoded_base and (model := decode_model(state["model"])):
            self._set_model(replace(model, settings=self._settings), is_trained=False)

    def _get_overrides(self, options: Mapping[str, Any]) -> dict[str, Any]:
        if "online" in options:
            raise SettingsError("`online` is not an option; Mlp is online, MatrixMlp is batched")
        overrides = {name: value for name, value in options.items() if value is not None}
        if self.IS_ONLINE or (self._model and self._settings.online):
            overrides["online"] = self.IS_ONLINE
        return overrides

    def _set_spec(self, spec: ModelSpec) -> None:
        self._spec, self._settings = spec, spec.resolve_settings()
        if spec.base or spec.topology:
            state = spec.base.resume_state if spec.base else None
            self._set_model(replace(spec.build_model(), resume_state=state), self._is_trained)

    def _set_model(self, model: Model, is_trained: bool) -> None:
        """Until a model is trained, each `fit` builds it anew from the original spec."""
        self._model, self._settings, self._predictor = model, model.settings, None
        if is_trained:
            machine = {name: getattr(model.settings, name) for name in MACHINE_SETTINGS}
            self._spec = ModelSpec(machine, base=model)

    @property
    def _is_trained(self) -> bool:
        return self._spec.base is not None and self._spec.base.is_fitted

    def _get_sized_model(self) -> Model | None:
        """Return the model, unless the next `fit` may still take its input size from the data."""
        return self._model if self._spec.base or self._spec.topology else None

    def _get_resumable_model(self, overrides: Mapping[str, Any]) -> Model:
        state = self._model.resume_state if self._model else None
        if state is None:
            raise NunnError("the model has no interrupted fit to resume; omit `resume`")
        machine = {name: overrides[name] for name in MACHINE_SETTINGS if name in overrides}
        for name, value in validate_options(overrides).items():
            expected = machine.get(name, getattr(state.settings, name, value))
            is_fraction = name == "validation" and isinstance(value, float)  # Stored as a count.
            if value != expected and not is_fraction:
                raise SettingsError(
                    f"`{name}` {value} differs from the interrupted fit's "
                    f"{expected}; omit it, or omit `resume`"
                )
        state = replace(state, settings=replace(state.settings, **machine))
        return replace(self.model, resume_state=state)

    def _run_trainer(
        self, trainer: Trainer, writer: CheckpointWriter | None, callbacks: Sequence[Callback]
    ) -> None:
        """However the run ends, keep its finished epochs."""
        model, self.history = None, History()
        try:
            trainer.run([HistoryRecorder(self.history), *([writer] if writer else []), *callbacks])
        except DivergedError:
            # The preceding epochs have finite weights, but too large to train further.
            has_best = trainer.selection_set and trainer.settings.keep == "best"
            model = trainer.get_model() if has_best else trainer.initial_model
            raise
        finally:
            if model is None:
                model = trainer.get_model() if trainer.is_finished else trainer.get_checkpoint()
            self._set_model(model, is_trained=model.epochs_trained > 0)
            saved = writer.saved if writer else None
            self._checkpoint_path = saved.path if saved and not saved.is_final else None

    def _convert_samples(self, X: Any, y: Any, model: Model | None) -> Samples:
        return convert_samples(X, y, model.preprocessor if model else None, self.ACCEPTS_TRANSPOSED)

    def _convert_pair(self, name: str, pair: Any, model: Model) -> Samples | None:
        if pair is None:
            return None
        if isinstance(pair, Samples):
            return self._convert_samples(pair, None, model)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise SettingsError(f"`{name}` must be a pair, such as {name}=(X_{name}, y_{name})")
        return self._convert_samples(pair[0], pair[1], model)

    def _compute_outputs(self, X: Any) -> tuple[Array, bool, Task]:
        model = self._model or self.model  # The property raises, but takes longer.
        inputs, is_unbatched = convert_inputs(X, model.preprocessor, self.ACCEPTS_TRANSPOSED)
        if self._predictor is None:
            self._predictor = create_predictor(model.network, model.settings)
        return self._predictor(inputs), is_unbatched, model.task


def _validate_topology(sizes: Any) -> tuple[int, ...]:
    topology = tuple(sizes) if isinstance(sizes, Iterable) else (sizes,)
    if len(topology) < 2 or not all(isinstance(size, Integral) for size in topology):
        raise SettingsError(
            "give integer layer sizes from input to output, such as [784, 300, 10], "
            f"or only hidden_layers=[300]; not {sizes!r}"
        )
    return tuple(map(int, topology))


def _pop_instance(options: dict[str, Any], name: str, kind: Any) -> Any:
    """Remove and return the option if it is data of this `kind`, and not a setting."""
    return options.pop(name) if isinstance(options.get(name), kind) else None


def _validate_callbacks(callbacks: Any) -> Sequence[Callback]:
    items = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    if not all(isinstance(item, Callback) for item in items):
        raise SettingsError("`callbacks` must be instances of subclasses of nunn.Callback")
    return items


def _create_read_only_view(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
