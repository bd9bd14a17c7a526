import errno
import os
import stat
import subprocess
import sys

import pytest

from nunn.errors import NunnError
from nunn.files import check_writable, write_atomically

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def old_file(tmp_path):
    path = tmp_path / "model.json"
    path.write_bytes(b"old")
    return path


def test_replaces_a_file_and_leaves_nothing_else(old_file):
    write_atomically(str(old_file), b"new")
    assert old_file.read_bytes() == b"new"
    assert list(old_file.parent.iterdir()) == [old_file]


def test_the_longest_name_can_be_written(tmp_path):
    write_atomically(tmp_path / ("m" * 250 + ".json"), b"new")
    assert (tmp_path / ("m" * 250 + ".json")).read_bytes() == b"new"


@requires_posix
def test_permissions_are_kept_and_a_new_file_gets_the_default_mode(old_file):
    default_mode = old_file.stat().st_mode
    old_file.chmod(0o640)
    write_atomically(old_file, b"new")
    write_atomically(old_file.with_name("other"), b"new")
    assert stat.S_IMODE(old_file.stat().st_mode) == 0o640
    assert old_file.with_name("other").stat().st_mode == default_mode


@requires_posix
def test_a_link_stays_and_its_file_changes(old_file):
    link = old_file.with_name("latest.json")
    link.symlink_to(old_file.name)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert old_file.read_bytes() == b"new"


@requires_posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    check_writable(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), NunnError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_full_disk_or_ctrl_c_leaves_the_old_file(old_file, monkeypatch, failure, raised):
    def raise_failure(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", raise_failure)
    with pytest.raises(raised):
        write_atomically(old_file, b"new")
    assert old_file.read_bytes() == b"old"
    assert list(old_file.parent.iterdir()) == [old_file]


def test_a_rename_is_retried_while_a_scanner_locks_the_file(old_file, monkeypatch):
    failures = [PermissionError(errno.EACCES, "Access is denied")] * 2

    def replace_when_unlocked(source, target):
        if failures:
            raise failures.pop()
        os.replace(source, target)  # noqa: PTH105

    monkeypatch.setattr("pathlib.Path.replace", replace_when_unlocked)
    write_atomically(old_file, b"new")
    assert old_file.read_bytes() == b"new"


def write_in_subprocess(path, prelude):
    code = f"import os, resource, sys, nunn.files\n{prelude}\n"
    code += "nunn.files.write_atomically(sys.argv[1], bytes(100_000))"
    return subprocess.run([sys.executable, "-B", "-c", code, path], capture_output=True, text=True)


@requires_posix
def test_a_write_past_the_file_size_limit_leaves_the_old_file(old_file):
    result = write_in_subprocess(old_file, "resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))")
    assert f"cannot write {old_file}" in result.stderr
    assert old_file.read_bytes() == b"old"


@requires_posix
def test_sigkill_during_a_write_leaves_the_old_file(old_file):
    result = write_in_subprocess(old_file, "os.fsync = lambda _: os.kill(os.getpid(), 9)")
    assert result.returncode == -9
    assert old_file.read_bytes() == b"old"


def test_checking_changes_nothing(old_file):
    check_writable(old_file)
    check_writable(old_file.with_name("new.json"))
    assert list(old_file.parent.iterdir()) == [old_file]
    assert old_file.read_bytes() == b"old"


@pytest.mark.parametrize("name", ["nodir/m.json", ".", "model.json/m.json"])
def test_an_unwritable_path_fails_the_check(old_file, name):
    with pytest.raises(NunnError, match=r"cannot write .*: .*; "):
        check_writable(old_file.parent / name)


def test_a_permission_error_names_the_remedy(old_file, monkeypatch):
    def raise_permission_error(*_):  # Real permissions would not stop root.
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(NunnError, match="change the permissions"):
        patch.setattr(os, "open", raise_permission_error)
        check_writable(old_file)
