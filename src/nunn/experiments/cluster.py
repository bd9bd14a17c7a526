"""The executor that uses a Dask cluster. Data and result files pass through the scheduler.

Each trial is pinned to an idle worker, because Dask would count a worker's death against the
trials that are only queued on it.
"""

import logging
import pickle
import time
import warnings
from collections import Counter
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from pebble import ProcessExpired

from nunn import __version__
from nunn.core.dataset import Dataset
from nunn.core.model import Model
from nunn.errors import NunnError
from nunn.experiments.config import RunConfig
from nunn.experiments.trials import Trial
from nunn.experiments.worker import MODEL_FILE, create_worker_config, execute_trial
from nunn.extras import import_optional
from nunn.files import write_atomically
from nunn.formats.model_file import load_model, serialize_model

CONNECT_TIMEOUT_SECONDS = 10
REJOIN_TIMEOUT_SECONDS = 120  # After the last worker has left.
# A long trial returns a checkpoint this often, which bounds the work that an interruption loses.
TIME_SLICE_SECONDS = 120

logger = logging.getLogger("nunn")


class _RemoteTrial(NamedTuple):
    """Paths are text, because a `Path` does not unpickle on another operating system."""

    config: RunConfig
    base_path: str
    base: Model | None
    directory: str
    checkpoint: bytes | None
    max_seconds: float


class _Assignment(NamedTuple):
    worker: str
    slot_count: int
    task: Any


class DaskExecutor:
    max_attempts = 2  # A retry takes all slots of a worker, so a crash affects no other trial.

    def __init__(self, address: str) -> None:
        self._distributed = import_optional("distributed", "dask[distributed]")
        self._address = address
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # It logs tracebacks.
        try:
            self._client = self._distributed.Client(
                address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise NunnError(
                f"no Dask scheduler responds at {address}; start one with `dask scheduler`, "
                "and give the address that it prints"
            ) from error
        self._slot_counts: dict[str, int] = {}  # By the address of each usable worker.
        self._versions: dict[str, Any] = {}
        self._assignments: dict[Future[str], _Assignment] = {}
        self._datasets: dict[Dataset, Any] = {}
        self._deadline: float | None = None

    def submit(self, trial: Trial, is_retry: bool) -> Future[str] | None:
        free_counts = Counter(self._slot_counts)
        for future, assignment in self._assignments.items():
            free_counts[assignment.worker] -= 0 if future.done() else assignment.slot_count
        for worker, free_count in free_counts.most_common():
            slot_count = self._slot_counts.get(worker, 0) if is_retry else 1
            if 0 < slot_count <= free_count:
                break
        else:
            return None
        config, model_path = create_worker_config(trial, 1), trial.directory / MODEL_FILE
        remote_trial = _RemoteTrial(
            replace(config, load=None),
            str(config.load or ""),
            trial.run.base,
            str(trial.directory.resolve()),
            model_path.read_bytes() if model_path.exists() else None,
            TIME_SLICE_SECONDS,
        )
        dataset = self._upload_dataset(trial.dataset, worker)
        task = self._submit_task(
            _execute_remotely, pickle.dumps(remote_trial), dataset, workers=[worker]
        )
        future = Future()
        self._assignments[future] = _Assignment(worker, slot_count, task)
        task.add_done_callback(partial(self._collect_result, future, trial.directory))
        return future

    def check_workers(self) -> None:
        try:
            threads = self._client.nthreads() if self._client.status == "running" else None
            if threads is None:
                raise ConnectionError
            self._check_versions(list(threads.keys() - self._versions.keys()))
        except (OSError, self._distributed.CancelledError):
            raise NunnError(
                f"the scheduler at {self._address} is unreachable; start it, and repeat the command"
            ) from None
        self._slot_counts = {w: n for w, n in threads.items() if self._versions[w] == __version__}
        for future, (worker, _, task) in list(self._assignments.items()):
            if future.done() or worker not in threads:
                with suppress(InvalidStateError):
                    future.set_exception(ProcessExpired("the worker left the cluster"))
                del self._assignments[future]
                task.release()
        if threads and not self._slot_counts:
            raise NunnError(
                f"no worker at {self._address} has nunn {__version__}; install it there"
            )
        self._check_deadline(has_workers=bool(threads))

    def close(self) -> None:
        self._client.close()

    def _check_versions(self, workers: list[str]) -> None:
        # A lambda is sent by value, so it also runs on a worker without nunn.
        get_version = lambda: __import__("nunn").__version__  # noqa: E731
        responses = (
            self._client.run(get_version, workers=workers, on_error="return") if workers else {}
        )
        for worker, response in responses.items():
            self._versions[worker] = response
            if response != __version__:
                cause = (
                    f"has nunn {response}" if isinstance(response, str) else f"failed ({response})"
                )
                logger.warning("Not using worker %s: it %s", worker, cause)

    def _check_deadline(self, has_workers: bool) -> None:
        """A new cluster may take any time to start its first worker."""
        if has_workers:
            self._deadline = None
        elif self._deadline is None and self._versions:
            self._deadline = time.monotonic() + REJOIN_TIMEOUT_SECONDS
            logger.warning(
                "The last worker has disconnected; waiting %d s for one", REJOIN_TIMEOUT_SECONDS
            )
        elif self._deadline is None:
            self._deadline = float("inf")
            logger.info("Waiting for a worker to join %s", self._address)
        elif time.monotonic() > self._deadline:
            raise NunnError(f"{self._address} has no workers; start one, and repeat the command")

    def _upload_dataset(self, dataset: Dataset, worker: str) -> Any:
        # Scattered data is lost with its worker, whereas the scheduler keeps a task's argument.
        if dataset not in self._datasets:
            payload = pickle.dumps(replace(dataset, files=()))
            self._datasets[dataset] = self._submit_task(
                bytes, payload, workers=[worker], allow_other_workers=True
            )
        return self._datasets[dataset]

    def _submit_task(self, *arguments: Any, **options: Any) -> Any:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About large graphs.
            return self._client.submit(*arguments, pure=False, **options)

    def _collect_result(self, future: Future[str], directory: Path, task: Any) -> None:
        with suppress(InvalidStateError):
            try:
                status, files = task.result()
                directory.mkdir(parents=True, exist_ok=True)
                for name, content in files.items():
                    write_atomically(directory / Path(name).name, content)
                future.set_result(status)
            except self._distributed.KilledWorker:
                future.set_exception(ProcessExpired("the worker died"))
            except Exception as error:
                if not task.cancelled():  # `check_workers` reports a lost scheduler.
                    future.set_exception(error)


def _execute_remotely(payload: bytes, dataset: bytes) -> tuple[str, dict[str, bytes]]:
    trial: _RemoteTrial = pickle.loads(payload)
    config = replace(trial.config, load=Path(trial.base_path) if trial.base_path else None)
    deadline = time.monotonic() + trial.max_seconds
    with TemporaryDirectory(prefix="nunn-") as name:
        directory = Path(name)
        if trial.checkpoint:
            (directory / MODEL_FILE).write_bytes(trial.checkpoint)
        status = execute_trial(
            config,
            trial.base,
            pickle.loads(dataset),
            directory,
            lambda: time.monotonic() > deadline,
        )
        files = {path.name: path.read_bytes() for path in directory.iterdir()}
        if MODEL_FILE in files:  # It records its data's path relative to its own.
            model = load_model(directory / MODEL_FILE)
            files[MODEL_FILE] = serialize_model(model, Path(trial.directory))
        return status, files
