"""Lists and saves model files."""

import os
import threading
from pathlib import Path

from nunn.core.model import Model
from nunn.errors import NunnError
from nunn.formats.model_file import save_model
from nunn.lab.serialization import Json
from nunn.lab.settings_store import SettingsStore
from nunn.ocr import BUNDLED_MODEL


class FileConflictError(NunnError):
    """The file exists. The page asks for confirmation, and then retries with `overwrite`."""


def parse_path(text: str) -> Path:
    """Parse a typed or pasted path. Windows's "Copy as path" adds quotes."""
    if not (text := text.strip().strip("\"'")) or "\0" in text:
        raise NunnError("the path is missing or invalid; enter one")
    return Path(os.path.expanduser(text))  # noqa: PTH111  Unlike Path's, it never raises.


class ModelStore:
    def __init__(self, directory: Path, settings_store: SettingsStore) -> None:
        self.directory, self._settings_store = directory, settings_store
        self._lock = threading.Lock()

    def list_models(self) -> list[Json]:
        """Return the bundled model, those in `directory`, and other recently used ones."""
        kinds = {BUNDLED_MODEL: "bundled"}
        for path in sorted(self.directory.glob("*")):
            if path.suffix.lower() in (".json", ".net"):
                kinds[path] = "saved"
        for recent_path in self._settings_store.settings.recent_models:
            kinds.setdefault(Path(recent_path), "recent")
        return [
            {"name": path.name, "path": str(path), "kind": kind, "bytes": path.stat().st_size}
            for path, kind in kinds.items()
            if os.path.isfile(path)  # noqa: PTH113  It never raises.
        ]

    def save_model(self, model: Model, name: str, overwrite: bool = False) -> Path:
        """`name` is an absolute path, or a file name in `directory`."""
        path = parse_path(name)
        if not path.name or name.endswith(("/", os.sep)) or path.is_dir():
            raise NunnError(f"{name} is a directory; add a file name")
        if path.suffix.lower() != ".json":
            path = path.with_name(path.name + ".json")
        if not path.is_absolute():
            if len(path.parts) > 1:
                raise NunnError(f"{name} is a relative path; give a file name or an absolute path")
            self.directory.mkdir(parents=True, exist_ok=True)
            path = self.directory / path
        with self._lock:
            if os.path.lexists(path) and not overwrite:
                raise FileConflictError(f"{path} already exists")
            save_model(model, path)
        self._settings_store.add_recent_path("recent_models", path)
        return path
