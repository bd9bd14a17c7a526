import json
import shutil
from pathlib import Path

import pytest

from tests.lab.support import TOKEN, LabClient


def test_preferences_persist_and_are_merged(lab):
    lab.post("preferences", theme="dark")
    lab.post("preferences", brush=9)
    relaunched = LabClient()
    assert relaunched.get("storage")["preferences"] == {"theme": "dark", "brush": 9}
    assert 'data-theme="dark"' in relaunched.client.get(f"/{TOKEN}/").text


def test_version_1_settings_are_migrated(home):
    home.mkdir()
    shutil.copy(Path(__file__).parents[1] / "frozen/lab-v1.json", home / "lab.json")
    LabClient().post("preferences", brush="21")
    overrides = {"epochs": "7", "online": "True", "hidden_layers": "64, 32"}
    form = {"overrides": overrides, "data": "path", "path": "/data/fashion", "start_from": "active"}
    assert json.loads((home / "lab.json").read_text()) == {
        "version": 2,
        "preferences": {"theme": "dark", "brush": "21", "intensity": "60", "train": form},
        "recent_models": ["/data/mine.json"],
        "recent_data": ["/data/fashion"],
    }
    assert LabClient().post("settings", form | {"start_from": "new"})["batch"] == "1"


@pytest.mark.parametrize("text", ["", "[1]", "7", '{"preferences": 1, "recent_models": [null]}'])
def test_a_damaged_file_is_ignored(home, text):
    home.mkdir()
    (home / "lab.json").write_text(text)
    storage = LabClient().get("storage")
    assert (storage["preferences"], len(storage["models"])) == ({}, 1)


def test_the_lab_runs_without_a_writable_home(home):
    home.write_text("a file in place of the directory")
    lab = LabClient()
    lab.post("preferences", brush=9)
    assert lab.get("storage")["preferences"] == {"brush": 9}


def test_version_2_settings_are_read_whole(home):
    home.mkdir()
    frozen_path = Path(__file__).parents[1] / "frozen/lab-v2.json"
    shutil.copy(frozen_path, home / "lab.json")
    LabClient().post("preferences", brush="21")
    expected = json.loads(frozen_path.read_text())
    expected["preferences"]["brush"] = "21"
    assert json.loads((home / "lab.json").read_text()) == expected
