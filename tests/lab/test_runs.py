import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from nunn.data import load_dataset
from nunn.formats.model_file import load_model
from nunn.training.setup import ModelSpec
from nunn.training.trainer import Trainer
from tests.lab.support import (
    DIGITS,
    ENDLESS_OPTIONS,
    QUICK_OPTIONS,
    LabClient,
    wait_until,
    write_data,
)
from tests.small_models import get_network_bytes


def get_weights(lab, run):
    return get_network_bytes(lab.save_model(run).network)


def start_and_stop(lab, overrides=ENDLESS_OPTIONS):
    run = lab.post("runs", overrides=overrides)
    wait_until(lambda: lab.get(f"runs/{run['id']}")["state"] == "training")
    lab.post(f"runs/{run['id']}/stop")
    return lab.wait_for_run(run)


@pytest.mark.parametrize("online", [False, True])
def test_the_curves_are_the_trainers_results(lab, online):
    run = lab.train(QUICK_OPTIONS | {"online": str(online), "validation": "500"})
    data = load_dataset(name="sample")
    model = ModelSpec(vars(lab.save_model(run).settings)).build_model(data.train)
    trainer = Trainer(model, data.train, test=data.test)
    trainer.run()
    assert (run["state"], run["warning"], model.settings.online) == ("finished", "", online)
    for metric, curves in run["progress"]["curves"].items():
        for split in ("train", "validation", "test"):
            expected = [[r.epoch, getattr(getattr(r, split), metric)] for r in trainer.results]
            assert curves[split] == expected
    assert run["kept"]["epoch"] == trainer.kept_result.epoch


def test_the_test_set_never_selects_the_epoch(lab):
    run = lab.train(QUICK_OPTIONS | {"epochs": "30", "learning_rate": "8", "keep": "best"})
    errors = [error for _, error in run["progress"]["curves"]["error"]["test"]]
    assert min(errors) < errors[-1] == run["kept"]["test"]["error"]
    assert lab.save_model(run).chosen_on is None


def test_every_run_survives_later_runs_and_a_restart(lab, tmp_path):
    first, stopped = lab.train(), start_and_stop(lab)
    failed = lab.train(data="path", path=str(tmp_path / "mistyped"))
    assert failed["state"] == "failed" and "mistyped" in failed["error"]
    lab.post(f"runs/{stopped['id']}/use")
    lab.train({"epochs": "1"}, start_from="active")
    runs = lab.get("runs")
    assert [run["name"] for run in runs] == ["Run 3", "Run 2", "Run 1"]
    assert runs[0]["base_name"] == f"Run 2, epoch {stopped['kept']['epoch']}"
    lab.state.run_store.close()

    relaunched = LabClient()
    assert relaunched.get("runs") == runs
    assert relaunched.get(f"runs/{first['id']}") == first
    evaluation = relaunched.get(f"runs/{first['id']}/evaluation")
    assert evaluation == lab.get(f"runs/{first['id']}/evaluation") and evaluation["cells"]
    for run in runs:
        model = relaunched.save_model(run)
        assert model.test_scores.error == run["kept"]["test"]["error"]
        assert model.resume_state is None


def test_a_stopped_run_resumes_to_the_same_weights_after_a_restart(lab):
    options = QUICK_OPTIONS | {"epochs": "150", "threads": "1", "schedule": "one_cycle"}
    stopped, relaunched = start_and_stop(lab, options), LabClient()
    assert (stopped["state"], stopped["is_resumable"]) == ("stopped", True)
    relaunched.save_model(stopped)
    relaunched.post(f"runs/{stopped['id']}/resume")
    resumed, uninterrupted = relaunched.wait_for_run(stopped), relaunched.train(options)
    assert (resumed["state"], resumed["is_resumable"], resumed["saved_path"]) == (
        "finished",
        False,
        None,
    )
    assert resumed["progress"]["curves"] == uninterrupted["progress"]["curves"]
    assert get_weights(relaunched, resumed) == get_weights(relaunched, uninterrupted)
    assert "no epochs left" in relaunched.get_error(f"runs/{resumed['id']}/resume")


def test_a_run_continues_on_its_own_data_as_a_new_run(lab, tmp_path):
    images = DIGITS.inputs[:200].reshape(-1, 28, 28)
    directory = write_data(
        tmp_path / "my data",
        images[:100],
        DIGITS.labels[:100] % 2 + 20,
        images[100:],
        DIGITS.labels[100:200] % 2 + 20,
    )
    first = lab.train(data="path", path=f'"{directory}"')
    second = lab.train({"epochs": "2"}, start_from=first["id"], data="recorded")
    curve = second["progress"]["curves"]["error"]["test"]
    assert curve[0] == [0, first["kept"]["test"]["error"]] and len(curve) == 3
    assert lab.post(f"runs/{first['id']}/use")["sample_classes"] == ["20", "21"]
    assert lab.get("storage")["recent_data"] == [directory]

    shutil.rmtree(directory)
    relaunched = LabClient()
    assert "no longer exists" in relaunched.get(f"runs/{first['id']}/evaluation")["error"]
    assert relaunched.post(f"runs/{first['id']}/use")["classes"] == ["20", "21"]
    assert (
        "no longer exists" in relaunched.train({}, start_from=first["id"], data="recorded")["error"]
    )


def test_a_run_in_progress_is_protected(lab, home, tmp_path):
    run = lab.post("runs", overrides=ENDLESS_OPTIONS)
    wait_until(lambda: list(home.glob("runs/*/run.json")))
    assert "stop it first" in lab.get_error("runs", overrides={})
    assert "stop it first" in lab.get_error(f"runs/{run['id']}/delete")
    assert "stop it first" in lab.get_error(f"runs/{run['id']}/save", name="early")
    assert LabClient().get("runs") == []


def test_a_deleted_run_is_gone_and_its_id_is_not_reused(lab, home):
    run = lab.train()
    saved_path = Path(lab.post(f"runs/{run['id']}/save", name="mine")["path"])
    lab.post(f"runs/{run['id']}/delete")
    assert not list(home.glob("runs/*")) and saved_path.exists()
    lab.train()
    assert "has been deleted" in lab.get_error(f"runs/{run['id']}/save", name="other")


def test_a_damaged_run_does_not_hide_the_others(lab, home):
    runs = [lab.train() for _ in range(3)]
    (home / "runs" / runs[0]["id"] / "run.json").write_text('{"number": "one"')
    (home / "runs" / runs[1]["id"] / "model.json").unlink()
    relaunched = LabClient()
    assert [run["name"] for run in relaunched.get("runs")] == ["Run 3", "Run 2"]
    assert "model.json" in relaunched.get_error(f"runs/{runs[1]['id']}/use")
    assert "model.json" in relaunched.get(f"runs/{runs[1]['id']}/evaluation")["error"]


def test_a_model_that_could_not_be_written_stays_in_memory(lab, home):
    run = lab.post("runs", overrides=ENDLESS_OPTIONS)
    wait_until(lambda: lab.get(f"runs/{run['id']}")["state"] == "training")
    (home / "runs").rename(home / "moved")
    wait_until(lambda: lab.get(f"runs/{run['id']}")["progress"]["epoch"] > 200)
    lab.post(f"runs/{run['id']}/stop")
    run = lab.wait_for_run(run)
    lab.train()
    assert "cannot write" in run["error"]
    assert lab.save_model(run).epochs_trained == run["kept"]["epoch"] > 200


def test_runs_go_to_a_temporary_directory_without_a_writable_home(home, tmp_path, monkeypatch):
    home.write_text("a file in place of the directory")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    lab = LabClient()
    run = lab.train()
    assert load_model(Path(lab.get("storage")["run_directory"], run["id"], "model.json")).is_fitted


def test_divergence_and_chance_results_name_the_field(lab):
    diverged = lab.train(QUICK_OPTIONS | {"activation": "linear", "learning_rate": "1e30"})
    assert diverged["state"] == "failed" and "use a “Learning rate” below" in diverged["error"]
    run = lab.train(QUICK_OPTIONS | {"learning_rate": "1000"})
    assert "no better than chance" in run["warning"] and "“Learning rate” 1000" in run["warning"]


def test_a_model_of_standardised_images_is_not_given_plain_pixels(lab, tmp_path):
    images, labels = (
        (DIGITS.inputs[:100].reshape(-1, 28, 28) / 255 - 0.13) / 0.31,
        np.arange(100) % 2,
    )
    run = lab.train(
        data="path", path=write_data(tmp_path / "data", images, labels, images[:9], labels[:9])
    )
    assert not run["takes_images"]
    assert "takes standardised" in lab.post(f"runs/{run['id']}/use")["image_error"]


def test_a_version_1_run_record_opens_whole(home):
    frozen_path = Path(__file__).parents[1] / "frozen/lab-run-v1.json"
    (home / "runs/1-a").mkdir(parents=True)
    shutil.copy(frozen_path, home / "runs/1-a/run.json")
    expected = json.loads(frozen_path.read_text()) | {"id": "1-a", "name": "Run 1"}
    assert LabClient().get("runs/1-a") == expected
