import errno
import logging
from pathlib import Path
from types import SimpleNamespace

import pytest

from nunn.errors import NunnError
from nunn.files import write_atomically
from nunn.training.checkpoints import CheckpointWriter, get_checkpoint_path
from tests.commands import data_directory, list_files  # noqa: F401

TARGET = Path("m.json")


class FakeRun:
    """A trainer whose model is a line of text, and its checkpoint writer."""

    def __init__(self, name="run", **options):
        self.last_epoch, self.is_finished = 0, False
        self.writer = CheckpointWriter(
            TARGET,
            get_checkpoint=lambda _: f"{name} checkpoint {self.last_epoch}",
            get_final_model=lambda _: (f"{name} final", self.last_epoch),
            **options,
        )

    @property
    def kept_result(self):
        return SimpleNamespace(epoch=self.last_epoch)

    def train_epoch(self):
        self.last_epoch += 1
        self.writer.on_epoch_end(self, None)

    def finish(self):
        self.is_finished = True
        self.writer.on_train_end(self)

    def interrupt(self):
        self.writer.on_train_error(self, KeyboardInterrupt())


@pytest.fixture(autouse=True)
def saves(monkeypatch):
    def save_text(text, path, guard):
        texts.append(text)
        write_atomically(path, text.encode(), guard)

    texts = []
    monkeypatch.setattr("nunn.training.checkpoints.save_model", save_text)
    return texts


def read_files():
    return {name: Path(name).read_text() for name in list_files()}


@pytest.mark.parametrize(("epoch_seconds", "save_seconds"), [(0.05, 0.01), (0.003, 0.1), (60, 20)])
def test_checkpoints_start_at_epoch_1_and_take_under_3_percent(epoch_seconds, save_seconds, saves):
    run = None
    run = FakeRun(
        clock=lambda: run.last_epoch * epoch_seconds + len(saves) * save_seconds if run else 0
    )
    while run.last_epoch * epoch_seconds < 500 * save_seconds:
        run.train_epoch()
    assert saves[0] == "run checkpoint 1"
    assert 0.01 < len(saves) * save_seconds / (run.last_epoch * epoch_seconds) < 0.03


@pytest.mark.parametrize("end", [FakeRun.finish, FakeRun.interrupt])
def test_a_checkpoint_that_was_moved_away_is_written_again(end):
    run = FakeRun()
    run.train_epoch()
    TARGET.rename("moved.json")
    assert run.writer.saved is None
    end(run)
    assert run.writer.saved.path == TARGET
    assert list_files() == ["m.json", "moved.json"]


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_an_interrupted_run_does_not_replace_a_concurrent_runs_model(has_checkpoint):
    slow, fast = FakeRun("slow"), FakeRun("fast")
    if has_checkpoint:
        slow.train_epoch()
    fast.train_epoch()
    fast.finish()
    slow.last_epoch = 2
    slow.interrupt()
    assert read_files() == {"m.json": "fast final", "m.partial.json": "slow checkpoint 2"}
    assert slow.writer.saved == (Path("m.partial.json"), 2, False)


def test_completion_removes_only_this_runs_checkpoint():
    TARGET.write_text("previous")
    first, second = FakeRun("first"), FakeRun("second")
    first.train_epoch()
    second.train_epoch()
    first.finish()
    assert read_files() == {"m.json": "first final", "m.partial-2.json": "second checkpoint 1"}


def lock_target(monkeypatch):
    def replace_unless_locked(source, target):
        if target.name == TARGET.name:
            raise PermissionError(errno.EACCES, "Access is denied")
        source.rename(target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    monkeypatch.setattr("nunn.files.RETRY_DELAYS_SECONDS", ())


def test_a_failed_checkpoint_is_a_warning(monkeypatch, caplog):
    run = FakeRun()
    with monkeypatch.context() as patch, caplog.at_level(logging.WARNING):
        lock_target(patch)
        run.train_epoch()
    assert "training continues: cannot write m.json" in caplog.text
    run.finish()
    assert read_files() == {"m.json": "run final"}


def test_a_target_that_stays_locked_does_not_lose_the_model(monkeypatch):
    run = FakeRun()
    run.train_epoch()
    lock_target(monkeypatch)
    run.last_epoch = 2
    with pytest.raises(NunnError):
        run.finish()
    run.interrupt()
    assert run.writer.saved.path.read_text() == "run checkpoint 2"


def test_checkpoints_never_go_to_a_file_that_exists():
    for name in ("m.json", "m.partial.json", "m.partial-2.json", "m.partial-3.json"):
        assert get_checkpoint_path(Path("m.json")) == Path(name)
        Path(name).touch()
