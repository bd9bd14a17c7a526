import pytest


@pytest.fixture(autouse=True)
def lower_kernel_threshold(monkeypatch):
    """Make the tests' tiled inputs large enough to be predicted by the kernels."""
    monkeypatch.setattr("nunn.neural_network.network.MIN_KERNEL_OPERATIONS", 10**7)
