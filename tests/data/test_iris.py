import numpy as np
from numpy.testing import assert_allclose

from nunn.data.iris import load_iris


def test_iris_is_fishers_table():
    iris = load_iris()
    assert iris.inputs.shape == (150, 4)
    assert iris.inputs.dtype == np.float32
    assert np.bincount(iris.labels).tolist() == [50, 50, 50]
    assert iris.names == {0: "setosa", 1: "versicolor", 2: "virginica"}
    assert_allclose(iris.inputs.sum(axis=0), [876.5, 458.6, 563.7, 179.9], rtol=1e-5)
