"""Continues a trained image classifier: adds outputs for new classes, and prevents forgetting.

A few images alone would overwrite what a digit model has learned. So it trains at a low rate, and
the bundled digits and generated glyphs are replayed among the new images.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from nunn.backends.reference import create_predictor
from nunn.core.arrays import PIXEL_MAX, to_float_inputs
from nunn.core.dataset import Label, Samples
from nunn.core.model import Model
from nunn.core.network import Layer, Network, check_topology
from nunn.core.scaling import scale_pixel_set
from nunn.core.tasks import Classification
from nunn.training.setup import ModelSpec

FINE_TUNING_DEFAULTS = {
    "optimizer": "adam",
    "learning_rate": 0.0002,
    "schedule": "one_cycle",
    "batch": 128,
    "epochs": 8,
    "augment": 0.8,
    "weight_decay": 0.0,
    "dropout": 0.0,
}
DIGIT_SHAPE = (28, 28)
GLYPH_COUNT = 2000
MAX_ARRAY_COUNT = 4999  # An array of more images counts as a data set, and gets no replay.
MIN_DIGIT_ACCURACY, PROBE_COUNT = 0.9, 200  # A model below this has no digits to forget.
NEW_CLASS_SIZE = 140  # The new images of a digit per epoch, with repeats; twice that for others.
MAX_REPLAY_FACTOR = 10


def prepare_fine_tuning(spec: ModelSpec, train: Samples) -> tuple[Model, Samples]:
    """Like `spec.build_model(train)`, but also return the samples to train on."""
    spec, needs_replay = adapt_spec(spec, train)
    if spec.base and needs_replay:
        train = _mix_samples(spec.base, train, bool(spec.resolve_settings().validation))
    return spec.build_model(train), train


def adapt_spec(spec: ModelSpec, train: Samples) -> tuple[ModelSpec, bool]:
    """Return `spec` with any new classes and fine-tuning defaults, and whether to replay."""
    base = spec.base
    if not base or not base.is_fitted or not isinstance(base.task, Classification):
        return spec, False
    spec = replace(spec, base=_add_classes(base, base.task, train))
    if not _needs_replay(base, train):
        return spec, False
    defaults = {"validation": 0, **spec.defaults, **FINE_TUNING_DEFAULTS}
    return replace(spec, defaults=defaults, is_new_data=True), True


def restore_replay(checkpoint: Model, train: Samples) -> Samples:
    """Return the samples that `prepare_fine_tuning` gave the run that wrote `checkpoint`."""
    state = checkpoint.resume_state
    has_replay = state and state.results and state.results[-1].sample_count > len(train)
    if has_replay and _is_digit_model(checkpoint, train):
        return _mix_samples(checkpoint, train, checkpoint.split is not None)
    return train


def _add_classes(model: Model, task: Classification, train: Samples) -> Model:
    if train.labels is None or train.labels.ndim != 1 or task.has_single_output:
        return model
    known = {*task.labels, *map(str, task.labels)}
    labels = [label for label in np.unique(train.labels).tolist() if label not in known]
    # In a table or a data set's files, an unknown label is more often a mistake than a new class.
    if not labels or not (train.image_mode or _has_few_images(model, train)):
        return model
    *hidden, output = model.network.layers
    check_topology((*model.network.topology[:-1], len(output.biases) + len(labels)))
    weights = np.vstack([output.weights, *[output.weights.mean(axis=0)] * len(labels)])
    biases = np.append(output.biases, np.full(len(labels), output.biases.min()))
    all_labels: tuple[Label, ...] = (*task.labels, *labels)
    if any(isinstance(label, str) for label in all_labels):
        all_labels = tuple(map(str, all_labels))
    names = task.names and (*task.names, *map(str, labels))
    network = Network((*hidden, Layer(weights, biases, output.activation)))
    return replace(
        model.replace_network(network), task=replace(task, labels=all_labels, names=names)
    )


def _has_few_images(model: Model, train: Samples) -> bool:
    """Whether an array is a user's handwriting, as opposed to a whole data set."""
    return model.preprocessor.image_mode == "handwriting" and len(train) <= MAX_ARRAY_COUNT


def _is_digit_model(model: Model, train: Samples) -> bool:
    has_size = train.inputs.shape[1] == model.preprocessor.feature_count == np.prod(DIGIT_SHAPE)
    return bool(has_size and set("0123456789") <= set(model.task.display_names))


def _needs_replay(model: Model, train: Samples) -> bool:
    if not (train.image_mode or _has_few_images(model, train)) or not _is_digit_model(model, train):
        return False
    probe = _load_replay_samples().select_rows(slice(PROBE_COUNT))
    outputs = create_predictor(model.network, model.settings)(probe.inputs)
    predictions = np.array(model.task.display_names)[outputs.argmax(axis=1)]
    return bool(np.mean(predictions == probe.labels.astype(str)) > MIN_DIGIT_ACCURACY)


def _mix_samples(model: Model, train: Samples, has_validation: bool) -> Samples:
    """Repeat samples, so that each class of `train` is about a fifth of the replayed one.

    With `has_validation`, weight them instead: a repeated sample would be in both parts.
    """
    assert isinstance(model.task, Classification)
    replay, new_classes = _load_replay_samples(), model.task.get_class_indices(train)
    digit_classes = np.array([model.task.display_names.index(str(digit)) for digit in range(10)])
    classes = np.concatenate([new_classes, digit_classes[replay.labels]])
    pixels = np.rint(to_float_inputs(scale_pixel_set(train.inputs)).clip(0, 1) * PIXEL_MAX)
    inputs = np.concatenate([pixels.astype(np.uint8), replay.inputs])
    weights = None if train.weights is None else np.append(train.weights, np.ones(len(replay)))
    samples = Samples(inputs, np.array(model.task.labels)[classes], DIGIT_SHAPE, weights=weights)

    class_sizes = np.bincount(new_classes)[new_classes]
    replay_factor = min(math.ceil(class_sizes.max() / NEW_CLASS_SIZE), MAX_REPLAY_FACTOR)
    sizes = np.where(np.isin(new_classes, digit_classes), 1, 2) * NEW_CLASS_SIZE * replay_factor
    factors = np.append((sizes // class_sizes).clip(min=1), [replay_factor] * len(replay))
    if has_validation:
        return replace(samples, weights=factors * (1.0 if weights is None else weights))
    return samples.select_rows(np.repeat(np.arange(len(samples)), factors))


@cache
def _load_replay_samples() -> Samples:
    """Return the bundled training digits, then the glyphs."""
    from nunn.data import glyphs, load_dataset

    digits, generated = load_dataset(name="sample").train, glyphs.generate_glyphs(GLYPH_COUNT).train
    assert digits is not None and generated is not None
    inputs = np.concatenate([digits.inputs, generated.inputs])
    return Samples(inputs, np.concatenate([digits.labels, generated.labels]), DIGIT_SHAPE)
