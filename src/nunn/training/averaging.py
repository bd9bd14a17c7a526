"""Stochastic weight averaging: the mean of the weights at the ends of a run's last epochs."""

import math

from nunn.core.network import Network
from nunn.core.settings import Settings


def count_averaged_epochs(settings: Settings, epoch: int) -> int:
    """Return how many epochs the average covers after `epoch`; 0 before averaging starts."""
    window = math.ceil(round(settings.weight_averaging * settings.epochs, 6))
    return max(0, epoch - (settings.epochs - window))


def update_average(average: Network | None, network: Network, count: int) -> Network:
    """Return the mean of `count` networks, given that of all but the last."""
    if average is None:
        return network
    pairs = zip(average.parameters, network.parameters, strict=True)
    return network.replace_parameters([mean + (value - mean) / count for mean, value in pairs])
