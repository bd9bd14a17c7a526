"""`nunn.neural_network` against `sklearn.neural_network`, with the same parameters and seed."""

import time
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import common
from benchmarks.workers import run_in_worker
from benchmarks.workloads import load_images
from nunn.core.arrays import Array

TOOLKITS = ("sklearn", "nunn")
MIN_SECONDS = 0.15  # A shorter call is repeated for this long, and the fastest counts.
SEED_COUNT = 10
ROW_COUNTS = (100, 1_000, 10_000, 1_000_000)
TABLE_FEATURE_COUNT, SPARSE_FEATURE_COUNT = 20, 20_000


class Case(NamedTuple):
    method: str
    data: str  # "table", "regression", "mnist", "mnist32" or "sparse".
    row_count: int
    solver: str = "adam"
    epoch_count: int = 1


def create_cases() -> list[Case]:
    cases = []
    for solver in ("adam", "sgd"):
        cases += [Case("fit", data, 60_000, solver, 10) for data in ("mnist", "mnist32")]
        cases += [Case("fit", "table", n, solver, min(200, 10**6 // n)) for n in ROW_COUNTS]
    cases += [Case("fit", "regression", n, "adam", 200) for n in ROW_COUNTS[:2]]
    cases += [Case("fit", "sparse", 4_000), Case("search", "table", 1_000, "adam", 200)]
    cases += [Case("early_stopping", data, 1_000, "adam", 200) for data in ("table", "regression")]
    cases += [Case("fit", "table", 100)]  # As in a loop with `warm_start`.
    cases += [Case("fit", "table", n, "lbfgs", min(50, 10**6 // n)) for n in ROW_COUNTS[:3]]
    cases += [Case("fit", "mnist", 10_000, "lbfgs", 10)]
    for method in ("partial_fit", "predict", "predict_proba"):
        cases += [Case(method, "table", n) for n in ROW_COUNTS]
        cases += [Case(method, "mnist", n) for n in (1, *ROW_COUNTS[:3])]
        cases += [Case(method, "sparse", 1_000)]
    return cases


@cache
def load_data(name: str, row_count: int, mnist: Path) -> tuple[Any, Array]:
    rng = np.random.default_rng(0)
    if name.startswith("mnist"):
        train = load_images(mnist).train.select_rows(slice(row_count))
        return train.inputs / (np.float32(255) if name == "mnist32" else 255), train.labels
    if name == "sparse":
        from scipy.sparse import random_array

        X = random_array((row_count, SPARSE_FEATURE_COUNT), density=0.005, format="csr", rng=rng)
    else:
        X = rng.normal(size=(row_count, TABLE_FEATURE_COUNT))
    signals = X @ rng.normal(size=(X.shape[1], 3))
    return X, np.tanh(signals[:, 0] / 3) if name == "regression" else signals.argmax(axis=1)


def time_case(toolkit: str, case: Case, mnist: Path) -> float:
    warnings.simplefilter("ignore")
    module = import_module(f"{toolkit}.neural_network")
    estimator_class = module.MLPRegressor if case.data == "regression" else module.MLPClassifier
    estimator = estimator_class(
        solver=case.solver, max_iter=case.epoch_count, n_iter_no_change=np.inf, random_state=0
    )
    X, y = load_data(case.data, max(case.row_count, 100), mnist)
    estimator.fit(X[:100], y[:100])  # Loads the kernels, and gives `predict` a model.
    X, y = (X[: case.row_count], y[: case.row_count]) if case.row_count < 100 else (X, y)
    if case.method == "search":
        from sklearn.model_selection import GridSearchCV

        search = GridSearchCV(estimator, {"alpha": [1e-4, 1e-3, 1e-2, 1e-1]}, cv=3, n_jobs=-1)
        search.fit(X[:100], y[:100])  # Starts the worker processes.
        return time_call(partial(search.fit, X, y))
    if case.method == "early_stopping":
        return time_call(partial(estimator.set_params(early_stopping=True).fit, X, y))
    arguments = (X, y) if case.method.endswith("fit") else (X,)
    return time_call(partial(getattr(estimator, case.method), *arguments))


def time_call(call: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < MIN_SECONDS:
        start_time = time.perf_counter()
        call()
        times.append(time.perf_counter() - start_time)
    return min(times)


def compute_scores(toolkit: str, name: str) -> list[float]:
    """Return the default estimator's held-out score for each seed, on standardised data."""
    from sklearn import datasets, model_selection, preprocessing

    warnings.simplefilter("ignore")
    module = import_module(f"{toolkit}.neural_network")
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    is_regression = name == "diabetes"
    X_train, X_test, y_train, y_test = model_selection.train_test_split(
        X, y / 100 if is_regression else y, random_state=0
    )
    scale = preprocessing.StandardScaler().fit(X_train).transform
    estimator_class = module.MLPRegressor if is_regression else module.MLPClassifier
    return [
        estimator_class(random_state=seed).fit(scale(X_train), y_train).score(scale(X_test), y_test)
        for seed in range(SEED_COUNT)
    ]


def print_scores() -> None:
    common.print_header(f"Mean score of {SEED_COUNT} seeds", *TOOLKITS)
    for name in ("iris", "wine", "breast_cancer", "digits", "diabetes"):
        scores = [run_in_worker(toolkit, compute_scores, toolkit, name) for toolkit in TOOLKITS]
        common.print_row(name, *(f"{np.mean(values):.4f}" for values in scores))


def main() -> None:
    parser = common.create_parser(__doc__)
    parser.add_argument("--only", nargs="+", default=[], help="words that a row must all contain")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    common.print_environment()
    if arguments.only == ["scores"]:
        print_scores()
        return
    common.print_header("Call", "Data", "Rows", "Solver", "Epochs", *TOOLKITS, "Ratio")
    for case in create_cases():
        if set(arguments.only) <= set(map(str, case)):
            rounds = [
                [run_in_worker(name, time_case, name, case, arguments.mnist) for name in TOOLKITS]
                for _ in range(arguments.rounds)
            ]
            sklearn_seconds, nunn_seconds = np.min(rounds, axis=0)
            common.print_row(
                *case,
                *map(common.format_duration, (sklearn_seconds, nunn_seconds)),
                common.format_ratio(sklearn_seconds / nunn_seconds),
            )


if __name__ == "__main__":
    main()
