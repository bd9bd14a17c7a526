"""The back ends by name. Each is imported only when it is used.

A back end is a module with `create_backend(spec)` and `create_predictor(network, settings)`.
"""

from importlib import import_module

import numpy as np

from nunn.backends.protocol import Backend, Predictor, TrainingSpec
from nunn.core.network import Network
from nunn.core.settings import Settings

BACKEND_MODULES = {
    "auto": "nunn.backends.auto",
    "cpu": "nunn.backends.cpu.backend",
    "numpy": "nunn.backends.reference",
    "opencl": "nunn.backends.opencl.backend",
}


def create_backend(spec: TrainingSpec) -> Backend:
    return import_module(BACKEND_MODULES[spec.settings.backend]).create_backend(spec)


def create_predictor(network: Network, settings: Settings) -> Predictor:
    name = settings.backend
    if network.dtype == np.float64 and name in ("auto", "cpu"):
        name = "numpy"  # nuNN's own networks stay float64, to reproduce nuNN's scores exactly.
    return import_module(BACKEND_MODULES[name]).create_predictor(network, settings)
