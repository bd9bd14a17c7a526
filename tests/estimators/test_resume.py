import pickle

import pytest

import nunn
from nunn import MatrixMlp, NunnError
from nunn.ocr import BUNDLED_MODEL
from tests.estimators.test_base import Interrupter, assert_same_weights

OPTIONS = {"optimizer": "adam", "schedule": "one_cycle", "dropout": 0.1, "batch": 16, "epochs": 8}


def create_model():
    return MatrixMlp([4, 9, 3], seed=1, **OPTIONS)


def interrupt_fit(model, data, epoch, **arguments):
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data, callbacks=[Interrupter(epoch)], **arguments)
    return model


@pytest.mark.parametrize("validation", [None, 0.2, "pair"])
@pytest.mark.parametrize("storage", ["memory", "pickle", "save", "checkpoint"])
def test_a_resumed_fit_equals_an_uninterrupted_one(storage, validation, iris, tmp_path):
    path, expected = tmp_path / "model.json", create_model()
    arguments = {"validation": iris if validation == "pair" else validation}
    expected.fit(*iris, **arguments)
    model = interrupt_fit(create_model(), iris, 3, checkpoint=path, **arguments)
    if storage == "pickle":
        model = pickle.loads(pickle.dumps(model))
    elif storage != "memory":
        if storage == "save":
            model.save(path := tmp_path / "saved.json")
        model = nunn.load(path)
    interrupt_fit(model, iris, 5, resume=True, **arguments)
    history = model.fit(*iris, resume=True, **arguments)
    assert_same_weights(model, expected)
    assert history | {"seconds": 0} == expected.history | {"seconds": 0}
    assert model.model.resume_state is None


def test_an_existing_file_is_replaced_only_by_a_finished_fit(iris, tmp_path):
    (path := tmp_path / "model.json").write_text("an earlier model")
    interrupt_fit(create_model(), iris, 3, checkpoint=path)
    assert path.read_text() == "an earlier model"
    model = nunn.load(tmp_path / "model.partial.json")
    model.fit(*iris, resume=True, checkpoint=path)
    assert list(tmp_path.iterdir()) == [path]
    assert_same_weights(nunn.load(path), model)


def test_resuming_refuses_other_data_or_options(iris):
    model = interrupt_fit(create_model(), iris, 3)
    with pytest.raises(NunnError, match="data differs"):
        model.fit(iris[0] * 2, iris[1], resume=True)
    with pytest.raises(NunnError, match="`epochs` 9 differs"):
        model.fit(*iris, epochs=9, resume=True)
    assert model.fit(*iris, epochs=8, resume=True)["epoch"] == list(range(1, 9))


def test_without_resume_a_new_run_starts_from_the_interrupted_weights(iris):
    model = interrupt_fit(create_model(), iris, 3)
    assert model.fit(*iris)["epoch"] == list(range(4, 12))


def test_fine_tuning_replays_digits_also_after_resuming(digits):
    data, models = (digits[0][:20], digits[1][:20]), [nunn.load(BUNDLED_MODEL) for _ in range(2)]
    models[0].fit(*data, epochs=2, sample_weight=2)
    interrupt_fit(models[1], data, 1, epochs=2, sample_weight=2)
    history = models[1].fit(*data, resume=True, sample_weight=2)
    assert history.results[-1].sample_count > 5000
    assert_same_weights(*models)
