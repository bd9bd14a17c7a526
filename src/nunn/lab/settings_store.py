"""lab.json: the preferences and the recently used paths, which persist between launches."""

import contextlib
import json
import os
import threading
from pathlib import Path

import msgspec
import platformdirs

from nunn.errors import NunnError
from nunn.files import write_atomically
from nunn.lab.serialization import Json

MAX_RECENT_COUNT = 8


class LabSettings(msgspec.Struct):
    version: int = 2
    preferences: Json = msgspec.field(default_factory=dict)
    recent_models: list[str] = msgspec.field(default_factory=list)
    recent_data: list[str] = msgspec.field(default_factory=list)


def get_home_directory() -> Path:
    default = platformdirs.user_data_path("nunn", appauthor=False)
    return Path(os.environ.get("NUNN_LAB_HOME") or default).absolute()


class SettingsStore:
    """A damaged file or a read-only directory is ignored: it must not stop the lab."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock, self.settings = path, threading.Lock(), LabSettings()
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
            # Unlike msgspec, json round-trips the surrogates of an undecodable file name.
            self.settings = msgspec.convert(_migrate(json.loads(path.read_bytes())), LabSettings)

    def update_preferences(self, changes: Json) -> None:
        self._save_field("preferences", self.settings.preferences | changes)

    def add_recent_path(self, field: str, path: Path) -> None:
        paths = dict.fromkeys([str(path.absolute()), *getattr(self.settings, field)])
        self._save_field(field, list(paths)[:MAX_RECENT_COUNT])

    def _save_field(self, field: str, value: object) -> None:
        with self._lock, contextlib.suppress(OSError, NunnError):
            setattr(self.settings, field, value)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            text = json.dumps(msgspec.structs.asdict(self.settings), indent=1)
            write_atomically(self._path, text.encode())


def _migrate(document: Json) -> Json:
    """Convert a version 1 file, which has no `version` key."""
    if "version" not in document:
        document["recent_data"] = document.get("recent_folders", [])
        if form := document.get("preferences", {}).get("train"):
            document["preferences"]["train"] = {
                "overrides": form.get("given", {}),
                "data": "path" if form.get("data") == "folder" else form.get("data"),
                "path": form.get("folder", ""),
                "start_from": "active" if form.get("resume") else "new",
            }
    return document
