"""Finding, reading, downloading and generating data sets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nunn.data.catalog import DATASET_NAMES

if TYPE_CHECKING:
    from nunn.data.loader import load_dataset
    from nunn.data.tables import read_csv
    from nunn.formats.idx import read_idx
    from nunn.formats.npz import read_npz

__all__ = ["DATASET_NAMES", "load_dataset", "read_csv", "read_idx", "read_npz"]

_MODULES = {
    "load_dataset": "nunn.data.loader",
    "read_csv": "nunn.data.tables",
    "read_idx": "nunn.formats.idx",
    "read_npz": "nunn.formats.npz",
}


def __getattr__(name: str) -> Any:
    """Import the readers on first use, so that `--help` does not wait for them."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
