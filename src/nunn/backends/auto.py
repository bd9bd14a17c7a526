"""Selects a back end for `backend="auto"`: a GPU only if its self-test predicts a shorter run."""

import logging

from nunn.backends.cpu import backend as cpu
from nunn.backends.protocol import Backend, TrainingSpec
from nunn.core.network import count_weights

# Weights x samples x epochs. The CPU finishes a smaller run in seconds, so no driver is loaded.
MIN_RUN_PRODUCTS = 10**12

# Prediction on a GPU is bound by the transfer of its inputs.
create_predictor = cpu.create_predictor


def create_backend(spec: TrainingSpec) -> Backend:
    products = count_weights(spec.network.topology) * spec.epoch_size * spec.settings.epochs
    backend = _create_gpu_backend(spec) if products >= MIN_RUN_PRODUCTS else None
    return backend or cpu.create_backend(spec)


def _create_gpu_backend(spec: TrainingSpec) -> Backend | None:
    try:
        from nunn.backends.opencl import devices

        if devices.is_gpu(device := devices.select_device(spec.settings.device)):
            from nunn.backends.opencl.backend import OpenClBackend
            from nunn.backends.opencl.runtime import Runtime
            from nunn.backends.opencl.self_test import is_faster_than_cpu

            runtime = Runtime(device)
            return OpenClBackend(spec, runtime) if is_faster_than_cpu(spec, runtime) else None
    except Exception as error:  # No GPU was requested, so no GPU failure may end the run.
        logging.getLogger("nunn").debug("not using OpenCL: %s", error)
    return None
