"""Downloads, from mirrors on loopback."""

import gzip
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nunn.data import download, load_dataset
from nunn.data.catalog import PUBLIC_DATASETS, PublicDataset
from tests.data.tiny import (
    IDX_NAMES,
    assert_dataset_equal,
    create_arrays,
    encode_idx,
    get_error_message,
    write_idx,
)

RAW = {
    f"{name}.gz": encode_idx(array) for name, array in zip(IDX_NAMES, create_arrays(), strict=True)
}
GZIPPED = {name: gzip.compress(content) for name, content in RAW.items()}


class Mirror(BaseHTTPRequestHandler):
    """The first part of the address says how to behave."""

    def do_GET(self):
        self.server.requests.append(self.path)
        _, behavior, *_, name = self.path.split("/")
        body = {
            "unpacked": RAW[name],
            "page": b"<html>Please sign in</html>",
            "other": gzip.compress(RAW[name] + b"\0"),
            "twice": gzip.compress(GZIPPED[name]),
            "short": GZIPPED[name][:20],
        }.get(behavior, self.server.files[name])
        if behavior == "stall":
            self.server.closing.wait()
            return
        is_busy = behavior == "busy" and self.server.requests.count(self.path) < 3
        self.send_response(503 if is_busy else 403 if behavior == "forbidden" else 200)
        if behavior in ("encoded", "twice"):
            self.send_header("Content-Encoding", "gzip")
        if behavior != "endless":
            self.send_header("Content-Length", str(len(body) + (behavior in ("drop", "pause"))))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)
            while behavior == "endless":
                self.wfile.write(bytes(2**16))
        if behavior == "pause":
            self.server.closing.wait()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Every public set is pointed here, so no test can reach further."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Mirror)
    server.requests, server.files, server.closing = [], GZIPPED, threading.Event()
    server.address = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("NUNN_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUNN_MIRROR", f"{server.address}/good")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


@pytest.fixture
def publish_dataset(server, tmp_path, monkeypatch):
    def publish_dataset(*behaviors, algorithm="sha256"):
        contents = (RAW if algorithm == "sha256" else GZIPPED).values()
        sums = tuple(f"{algorithm}:{hashlib.new(algorithm, c).hexdigest()}" for c in contents)
        mirrors = tuple(f"{server.address}/{behavior}/" for behavior in behaviors)
        monkeypatch.setitem(PUBLIC_DATASETS, "mnist", PublicDataset("MNIST", mirrors, sums))
        monkeypatch.delenv("NUNN_MIRROR")
        return tmp_path / "datasets" / "mnist"

    return publish_dataset


@pytest.mark.parametrize("algorithm", ["sha256", "md5"])
def test_a_set_is_downloaded_once_and_quietly(server, publish_dataset, algorithm, capfd):
    directory = publish_dataset("good", algorithm=algorithm)
    for _ in range(2):
        assert_dataset_equal(load_dataset(name="mnist"))
    assert len(server.requests) == len(list(directory.iterdir())) == 4
    assert capfd.readouterr() == ("", "")


def test_progress_runs_from_zero_to_each_files_size(publish_dataset):
    publish_dataset("good")
    calls = []
    load_dataset(name="mnist", progress=lambda *call: calls.append(call))
    sizes = {name: len(content) for name, content in GZIPPED.items()}
    assert calls == [(name, done, size) for name, size in sizes.items() for done in (0, size)]


@pytest.mark.parametrize("behavior", ["unpacked", "encoded"])
def test_a_mirror_may_send_the_files_unpacked(publish_dataset, behavior):
    publish_dataset(behavior)
    assert_dataset_equal(load_dataset(name="mnist"))


@pytest.mark.parametrize("behavior", ["forbidden", "page", "other", "short", "drop"])
def test_a_bad_mirror_is_tried_once_and_the_next_is_used(server, publish_dataset, behavior):
    publish_dataset(behavior, "good")
    assert_dataset_equal(load_dataset(name="mnist"))
    assert sum(behavior in path for path in server.requests) == 1


@pytest.mark.parametrize("behavior", ["stall", "pause"])
def test_a_mirror_that_times_out_is_skipped(server, publish_dataset, behavior, monkeypatch):
    monkeypatch.setattr(download, "READ_TIMEOUT_SECONDS", 0.2)
    publish_dataset(behavior, "forbidden")
    assert f"/{behavior}/{IDX_NAMES[0]}.gz: timed out" in get_error_message(
        load_dataset, name="mnist"
    )
    assert server.requests[-1].startswith("/forbidden")


def test_when_all_fail_each_reason_is_given_and_the_remedy_works(
    server, publish_dataset, monkeypatch
):
    monkeypatch.setattr(download, "MAX_BYTES", 2**16)
    reasons = {
        "forbidden": "HTTP 403",
        "page": "it sent a web page",
        "other": "the checksum is wrong",
        "endless": "it sent more than",
        "drop": "the connection failed",
    }
    directory = publish_dataset(*reasons)
    message = get_error_message(load_dataset, name="mnist")
    assert all(
        f"/{behavior}/{IDX_NAMES[0]}.gz: {reason}" in message
        for behavior, reason in reasons.items()
    )
    assert message.endswith(f"{IDX_NAMES[3]}.gz in {directory}")
    assert not list(directory.iterdir())
    write_idx(directory, names=GZIPPED)
    assert_dataset_equal(load_dataset(name="mnist"))


def test_four_first_runs_at_once_download_one_copy(server, publish_dataset):
    directory = publish_dataset("good")
    with ThreadPoolExecutor(4) as pool:
        for dataset in pool.map(lambda _: load_dataset(name="mnist"), range(4)):
            assert_dataset_equal(dataset)
    assert len(server.requests) == 4
    assert sorted(path.name for path in directory.iterdir()) == sorted(IDX_NAMES)


def test_a_corrupt_copy_is_replaced(server, publish_dataset):
    directory = publish_dataset("good")
    load_dataset(name="mnist")
    (directory / IDX_NAMES[0]).write_bytes(RAW[f"{IDX_NAMES[0]}.gz"][:-1] + b"!")
    assert_dataset_equal(load_dataset(name="mnist"))
    assert len(server.requests) == 5


def test_a_cache_that_cannot_be_made(publish_dataset, tmp_path):
    publish_dataset("good")
    (tmp_path / "datasets").touch()
    assert "NUNN_CACHE_DIR" in get_error_message(load_dataset, name="mnist")


def test_real_mnist_matches_its_checksums_and_another_set_does_not(server, real_data):
    server.files = {name: (real_data / "mnist" / name).read_bytes() for name in GZIPPED}
    assert len(load_dataset(name="mnist", test_only=True).test) == 10_000
    assert server.requests == [f"/good/mnist/{name}.gz" for name in IDX_NAMES[2:]]
    assert len(load_dataset(name="mnist").train) == 60_000
    assert "checksum" in get_error_message(load_dataset, name="fashion", test_only=True)


@pytest.mark.parametrize("algorithm", ["sha256", "md5"])
@pytest.mark.parametrize("behavior", ["encoded", "twice"])
def test_content_encoding_does_not_affect_the_checksum(publish_dataset, behavior, algorithm):
    publish_dataset(behavior, algorithm=algorithm)
    assert_dataset_equal(load_dataset(name="mnist"))


def test_http_503_is_retried(server, publish_dataset, monkeypatch):
    monkeypatch.setattr(download, "RETRY_BACKOFF_SECONDS", 0)
    publish_dataset("busy")
    assert_dataset_equal(load_dataset(name="mnist"))
    assert len(server.requests) == 12


def test_a_mirror_without_a_scheme_is_http(server, publish_dataset, monkeypatch):
    publish_dataset()
    monkeypatch.setenv("NUNN_MIRROR", f"ftp://127.0.0.1:{server.server_port}/good")
    assert "check NUNN_MIRROR" in get_error_message(load_dataset, name="mnist")
    monkeypatch.setenv("NUNN_MIRROR", f"127.0.0.1:{server.server_port}/good")
    assert_dataset_equal(load_dataset(name="mnist"))


@pytest.mark.parametrize("exists", [False, True])
def test_a_bad_ca_bundle_is_named(server, tmp_path, monkeypatch, exists):
    if exists:
        (tmp_path / "ca.pem").write_text("not a certificate")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("NUNN_MIRROR", server.address.replace("http", "https"))
    message = get_error_message(load_dataset, name="mnist")
    assert f"REQUESTS_CA_BUNDLE={tmp_path / 'ca.pem'}" in message
    assert "NUNN_CACHE_DIR" not in message


def test_files_get_the_mode_of_any_new_file(publish_dataset, tmp_path):
    directory = publish_dataset("good")
    load_dataset(name="mnist")
    (tmp_path / "new").touch()
    assert {path.stat().st_mode for path in directory.iterdir()} == {
        (tmp_path / "new").stat().st_mode
    }
