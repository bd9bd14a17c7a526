"""Recognises a run that ended no better than a constant prediction, and suggests the cause."""

import numpy as np

from nunn.core.arrays import Array
from nunn.core.metrics import Scores
from nunn.core.optimizers import OPTIMIZERS
from nunn.training.trainer import Trainer

MIN_IMPROVEMENT = 0.03  # The fraction of the baseline's error that a model must remove.
MIN_TRAINING_IMPROVEMENT = 0.3  # Above this, the network did fit its training data.
HIGH_RATE_FACTOR = 30  # Times the optimizer's default rate.
MIN_STEP_COUNT = 1000  # At the default rate.


def diagnose_run(trainer: Trainer) -> str | None:
    """Return a one-line warning, with options in backticks, or None if the model has learned."""
    result, data, settings = trainer.kept_result, trainer.data, trainer.settings
    if result is None:
        return None
    targets = data.collect_targets()
    is_weighted = data.sample_weights is not None
    improvements = {
        name: _compute_improvement(scores, targets[name], targets["train"], is_weighted)
        for name in ("validation", "test", "train")
        if (scores := getattr(result, name))
    }
    held_out = [value for name, value in improvements.items() if name != "train"]
    if max(held_out or improvements.values(), default=1) >= MIN_IMPROVEMENT:
        return None

    rate_factor = settings.learning_rate / OPTIMIZERS[settings.optimizer].default_learning_rate
    if settings.optimizer != "adam":
        rate_factor *= 0.5 / (1 - settings.momentum)
    step_count = trainer.last_epoch * trainer.planner.batch_count
    if improvements.get("train", 0) > MIN_TRAINING_IMPROVEMENT:
        cause = "it fits only its training samples; check that the held-out ones are like them"
    elif rate_factor >= HIGH_RATE_FACTOR:
        cause = (
            f"`learning_rate` {settings.learning_rate:g} is probably too high; try a tenth of it"
        )
    elif settings.activation == "sigmoid" and len(settings.hidden_layers) > 2:
        cause = "gradients vanish through several sigmoid layers; try `activation` relu"
    elif step_count * rate_factor < MIN_STEP_COUNT:
        cause = f"{step_count:,} update(s) are probably too few; raise `epochs` or `learning_rate`"
    else:
        cause = "check that the inputs predict the target, or try `preset` auto"
    return f"the model is no better than chance (a constant prediction): {cause}"


def _compute_improvement(
    scores: Scores, targets: Array, train_targets: Array, is_weighted: bool
) -> float:
    if scores.r2 is not None:
        return scores.r2
    if targets.ndim == 2:
        baseline = (targets != (train_targets.mean(axis=0) > 0.5)).any(axis=1).mean()
    else:
        counts = np.bincount(train_targets)
        # Weighted training gives up accuracy on purpose, so compare it with a uniform guess.
        baseline = 1 - 1 / len(counts) if is_weighted else (targets != counts.argmax()).mean()
    if is_weighted:
        baseline = max(baseline, 0.5)
    return 1 - scores.error_rate / baseline if baseline else float(not scores.error_count)
