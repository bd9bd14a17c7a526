import numpy as np
import pytest

import nunn


@pytest.fixture(scope="session")
def iris():
    """Iris, standardised, with the species by name."""
    samples = nunn.load_iris()
    X = (samples.inputs - samples.inputs.mean(axis=0)) / samples.inputs.std(axis=0)
    return X, np.array([samples.names[label] for label in samples.labels])


@pytest.fixture(scope="session")
def digits():
    """600 digits as 28 x 28 bytes, and their labels."""
    train = nunn.load_dataset(name="sample").train
    return train.inputs[:600].reshape(-1, 28, 28), train.labels[:600]
