"""A drop-in replacement for `sklearn.neural_network`'s MLPs. It requires scikit-learn."""

from nunn.extras import import_optional

import_optional("sklearn", "scikit-learn")

from nunn.neural_network.classifier import MLPClassifier  # noqa: E402
from nunn.neural_network.regressor import MLPRegressor  # noqa: E402

__all__ = ["MLPClassifier", "MLPRegressor"]
