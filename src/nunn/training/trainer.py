"""Runs the epochs, evaluates each, and keeps the model that the settings select."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from nunn.backends.protocol import Backend, Snapshot, TrainingSpec, evaluate_predictor
from nunn.backends.registry import create_backend, create_predictor
from nunn.backends.wrappers import create_wrapped_backend
from nunn.core.dataset import Samples
from nunn.core.model import EpochResult, Model, ResumeState
from nunn.core.network import Network, OptimizerState
from nunn.core.optimizers import StepParameters
from nunn.errors import DivergedError, NunnError
from nunn.training.averaging import count_averaged_epochs, update_average
from nunn.training.callbacks import Callback
from nunn.training.epoch_plan import EpochPlanner
from nunn.training.evaluation import compute_target_variance
from nunn.training.training_data import TrainingData, prepare_training_data

# Saturated outputs can stop diverging weights before they reach infinity.
MAX_ABS_PARAMETER = 1e12


class _EpochState(NamedTuple):
    result: EpochResult
    snapshot: Snapshot | None  # None stands for the initial model.
    average: Network | None = None  # Of the epochs that `weight_averaging` has covered so far.


class _Progress(NamedTuple):
    """Replaced as a whole after each epoch, so that an interrupt cannot leave it inconsistent."""

    last: _EpochState
    best: EpochResult
    kept: _EpochState


class Trainer:
    """Trains a model from `ModelSpec.build_model`.

    However `run` ends, `get_model` returns finite weights. A model that was trained before
    competes as epoch 0 if `evaluates_initial_model`. The test set selects the epoch only with
    `selects_on_test`, which is nuNN's behaviour, and only if there is no validation set.

    A model from `get_checkpoint`, given the same data, resumes its run bit for bit.
    """

    def __init__(
        self,
        model: Model,
        train: Samples | TrainingData,
        *,
        validation: Samples | None = None,
        test: Samples | None = None,
        evaluates_initial_model: bool = False,
        selects_on_test: bool = False,
        records_training_scores: bool = True,
        backend_factory: Callable[[TrainingSpec], Backend] = create_backend,
        planner_factory: Callable[..., EpochPlanner] = EpochPlanner,
    ) -> None:
        resume, network, state = model.resume_state, model.network, model.optimizer_state
        if resume:
            network, state = resume.network, resume.optimizer_state
            model = replace(
                model,
                settings=resume.settings,
                epochs_trained=resume.initial_epochs_trained,
                resume_state=None,
            )
        self.initial_model, self.settings = model, model.settings
        if isinstance(train, Samples):
            train = prepare_training_data(model, train, validation, test)
        self.data = data = train
        if resume and resume.fingerprint != data.fingerprint:
            raise NunnError("the data differs from that of the interrupted run; give the same data")
        state, shape = state or OptimizerState(()), model.preprocessor.input_shape
        self._spec = TrainingSpec(
            network=network,
            slots=state.slots,
            train=data.train,
            epoch_size=len(data.rows),
            settings=self.settings,
            evaluation_sets=data.evaluation_sets,
            image_shape=(shape[0], shape[1]) if self.settings.augment else None,
            has_sample_weights=data.sample_weights is not None,
            records_training_metrics=records_training_scores,
            is_regression=model.task.kind == "regression",
        )
        self.backend = create_wrapped_backend(self._spec, shape, backend_factory)
        finished_epochs = resume.results[-1].epoch if resume else 0
        step_count = state.step_count - finished_epochs * self._spec.batch_count
        self.planner = planner_factory(self._spec, data, model.epochs_trained, step_count)
        targets = data.collect_targets()
        self._variances = {name: compute_target_variance(model, t) for name, t in targets.items()}

        candidates = ("validation", "test") if selects_on_test else ("validation",)
        self.selection_set = next((name for name in candidates if name in targets), None)
        self.results: list[EpochResult] = []
        self._progress: _Progress | None = None
        self._is_stop_requested = False
        if resume:
            self._restore_progress(resume)
        elif evaluates_initial_model:
            self._record_epoch(self._evaluate_epoch(0, 0, self.settings.learning_rate), None)

    @property
    def best_result(self) -> EpochResult | None:
        """The epoch with the lowest error on `selection_set`; without such a set, the last."""
        return self._progress.best if self._progress else None

    @property
    def kept_result(self) -> EpochResult | None:
        """The epoch whose model `get_model` returns."""
        return self._progress.kept.result if self._progress else None

    @property
    def last_snapshot(self) -> Snapshot | None:
        return self._progress.last.snapshot if self._progress else None

    @property
    def last_epoch(self) -> int:
        return self._progress.last.result.epoch if self._progress else 0

    @property
    def is_finished(self) -> bool:
        """Whether all epochs have run, or `patience` has run out."""
        stale_count = self.last_epoch - self._progress.best.epoch if self._progress else 0
        return self.last_epoch >= self.settings.epochs or 0 < self.settings.patience <= stale_count

    def run(self, callbacks: Sequence[Callback] = ()) -> Model:
        get_plan = lru_cache(1)(self.planner.create_plan)
        try:
            for callback in callbacks:
                callback.on_train_begin(self)
            while not (self.is_finished or self._is_stop_requested):
                epoch, start_time = self.last_epoch + 1, time.perf_counter()
                plan = get_plan(epoch)
                prefetch = partial(get_plan, epoch + 1) if epoch < self.settings.epochs else None
                self.backend.train_epoch(plan, prefetch)
                seconds = time.perf_counter() - start_time
                snapshot = self.backend.create_snapshot()
                if not snapshot.max_abs_parameter < MAX_ABS_PARAMETER:
                    raise self._create_diverged_error(epoch)
                average = self._progress.last.average if self._progress else None
                if count := count_averaged_epochs(self.settings, epoch):
                    average = update_average(average, snapshot.unpack()[0], count)
                    seconds = time.perf_counter() - start_time
                learning_rate = float(StepParameters(*plan.steps[0]).learning_rate)
                result = self._evaluate_epoch(epoch, seconds, learning_rate, average)
                self._record_epoch(result, snapshot, average)
                for callback in callbacks:
                    callback.on_epoch_end(self, result)
            for callback in callbacks:
                callback.on_train_end(self)
        except BaseException as error:
            for callback in callbacks:
                callback.on_train_error(self, error)
            raise
        return self.get_model()

    def request_stop(self) -> None:
        """End `run` after the current epoch. Any thread may call this."""
        self._is_stop_requested = True

    def get_model(self) -> Model:
        """Return the best or the last epoch's model; before any epoch, the initial one."""
        return self._build_model(self._progress.kept) if self._progress else self.initial_model

    def get_checkpoint(self, context: Mapping[str, Any] | None = None) -> Model:
        """Return `get_model()` with the state that resumes the run. `context` is stored with it."""
        progress = self._progress
        if progress is None or progress.last.snapshot is None:
            return self.get_model()
        last = self._build_model(progress.last._replace(average=None))
        assert last.optimizer_state
        state = ResumeState(
            settings=self.settings,
            network=last.network,
            optimizer_state=last.optimizer_state,
            initial_epochs_trained=self.initial_model.epochs_trained,
            results=tuple(r for r in self.results if r.epoch <= progress.last.result.epoch),
            fingerprint=self.data.fingerprint,
            averaged_network=progress.last.average,
            context=dict(context or {}),
        )
        is_last_kept = progress.kept is progress.last and not progress.last.average
        return replace(
            last if is_last_kept else self._build_model(progress.kept), resume_state=state
        )

    def _restore_progress(self, resume: ResumeState) -> None:
        # Replaying the results selects the kept epoch again, whose weights the model itself holds.
        for result in resume.results[:-1]:
            self._record_epoch(result, None)
        snapshot = Snapshot(0, lambda: (resume.network, resume.optimizer_state.slots))
        self._record_epoch(resume.results[-1], snapshot, resume.averaged_network)

    def _build_model(self, state: _EpochState) -> Model:
        model, (result, snapshot, average) = self.initial_model, state
        if snapshot:
            network, slots = snapshot.unpack()
            step_count = self.planner.initial_step_count + result.epoch * self.planner.batch_count
            model = model.replace_network(average or network, OptimizerState(slots, step_count))
        return replace(
            model,
            epochs_trained=model.epochs_trained + result.epoch,
            test_scores=result.test,
            validation_scores=result.validation,
            chosen_on=self.selection_set if self.settings.keep == "best" else None,
        )

    def _evaluate_epoch(
        self, epoch: int, seconds: float, learning_rate: float, average: Network | None = None
    ) -> EpochResult:
        model, cost, scores = self.initial_model, self.settings.cost, {}
        predict = create_predictor(average, self.settings) if average else None
        for name, samples in self.data.evaluation_sets.items():
            if predict:
                output_count = model.task.output_count
                sums = evaluate_predictor(predict, samples, self._spec.metric_spec, output_count)
            else:
                sums = self.backend.evaluate(name)
            scores[name] = model.task.compute_scores(sums, cost, self._variances[name])
            if epoch and not math.isfinite(scores[name].mse):
                raise self._create_diverged_error(epoch)
        if epoch and self._spec.records_training_metrics:
            sums = self.backend.get_training_metrics()
            scores["train"] = model.task.compute_scores(sums, cost, self._variances["train"])
        return EpochResult(epoch, seconds, self._spec.epoch_size, learning_rate, **scores)

    def _record_epoch(
        self, result: EpochResult, snapshot: Snapshot | None, average: Network | None = None
    ) -> None:
        state = _EpochState(result, snapshot, average)
        previous, name = self._progress, self.selection_set
        self.results.append(result)
        if previous and name and getattr(result, name).error >= getattr(previous.best, name).error:
            kept = state if self.settings.keep == "last" else previous.kept
            self._progress = _Progress(state, previous.best, kept)
        else:
            self._progress = _Progress(state, result, state)

    def _create_diverged_error(self, epoch: int) -> DivergedError:
        return DivergedError(
            f"training diverged in epoch {epoch}: the weights grew without bound; "
            f"use a `learning_rate` below {self.settings.learning_rate:g}"
        )
