import pytest

from tests.lab.support import LabClient


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("NUNN_LAB_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def lab(home):
    lab = LabClient()
    yield lab
    lab.state.run_store.close()
