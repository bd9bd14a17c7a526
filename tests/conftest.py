"""Fixtures for all tests, and the rule that CI allows no skips."""

import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["NUNN_MIRROR"] = "blocked://tests"  # No test may reach a public mirror.
# A shell's background job starts with Ctrl-C ignored, and the tests of Ctrl-C would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The directory with all of MNIST, nuNN's own files and real handwriting."""
    directory = os.environ.get("NUNN_TEST_DATA")
    if not directory:
        pytest.skip("set NUNN_TEST_DATA to the directory of real data (see docs/development.md)")
    return Path(directory)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("NUNN_NO_SKIPS") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
