"""Fisher's Iris data: 150 flowers of three species, measured by Edgar Anderson.

The numbers are those of Fisher's 1936 paper, as scikit-learn distributes them.
"""

from pathlib import Path

import numpy as np

from nunn.core.dataset import Samples

FEATURES = ("sepal length", "sepal width", "petal length", "petal width")
SPECIES = ("setosa", "versicolor", "virginica")


def load_iris() -> Samples:
    """Return `FEATURES` in centimetres. A label is an index into `SPECIES`."""
    rows = np.loadtxt(Path(__file__).with_name("iris.csv"), np.float32, delimiter=",")
    return Samples(
        inputs=np.ascontiguousarray(rows[:, :-1]),
        labels=rows[:, -1].astype(np.int32),
        shape=(len(FEATURES),),
        names=dict(enumerate(SPECIES)),
    )
