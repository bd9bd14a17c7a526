"""The OpenCL device under test, and small runs to compare with the reference."""

import numpy as np
import pytest

from nunn.backends.opencl.devices import select_device
from nunn.backends.reference import ReferenceBackend
from nunn.core.dataset import Samples
from nunn.errors import NunnError
from nunn.training.setup import ModelSpec
from nunn.training.trainer import Trainer


def import_backend():
    """Return the back end's module, or skip the test if there is no pyopencl or no device."""
    try:
        select_device()
    except NunnError as error:
        pytest.skip(str(error), allow_module_level=True)
    from nunn.backends.opencl import backend

    return backend


def create_opencl_runtime():
    return import_backend().Runtime(select_device())


def create_opencl_backend(spec):
    return import_backend().create_backend(spec)


def create_images(count=50, shape=(6, 7), class_count=3):
    inputs = np.random.default_rng(0).integers(256, size=(count, np.prod(shape)), dtype=np.uint8)
    return Samples(inputs, np.arange(count) % class_count, shape)


def create_trainer(samples, backend_factory, **options):
    defaults = {"hidden_layers": (9,), "batch": 16, "epochs": 2, "seed": 1}
    model = ModelSpec(defaults | options).build_model(samples)
    return Trainer(model, samples, test=samples, backend_factory=backend_factory)


def assert_trains_like_the_reference(samples, backend_factory, **options):
    trainers = [create_trainer(samples, f, **options) for f in (backend_factory, ReferenceBackend)]
    parameters = [trainer.run().network.parameters for trainer in trainers]
    initial_parameters = trainers[0].initial_model.network.parameters
    for initial, actual, expected in zip(initial_parameters, *parameters, strict=True):
        assert np.linalg.norm(actual - expected) < 2e-3 * np.linalg.norm(expected - initial)
    actual, expected = (trainer.results[-1] for trainer in trainers)
    assert actual.train.loss == pytest.approx(expected.train.loss, rel=1e-3)
    assert actual.test.loss == pytest.approx(expected.test.loss, rel=1e-3)
