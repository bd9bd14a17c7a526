"""Other toolkits as nunn back ends. `python -m benchmarks.agreement` checks their arithmetic."""

from importlib import import_module
from typing import Any

PEERS = {
    "JAX": "jax_scan",
    "PyTorch": "pytorch",
    "scikit-learn": "scikit_learn",
    "NumPy": "numpy_in_place",
}


def import_peer(peer: str) -> Any:
    """Return the back end class for a name in `PEERS`, or for a module of this package."""
    return import_module(f"{__name__}.{PEERS.get(peer, peer)}").PeerBackend
