"""Small models to save, draw and export."""

from dataclasses import fields, replace

import numpy as np

from nunn.core.model import Model
from nunn.core.network import Layer, Network
from nunn.core.preprocessing import Preprocessor
from nunn.core.settings import resolve_settings
from nunn.core.tasks import create_default_task


def create_random_network(topology, activations, rng):
    def draw_values(*shape):
        return rng.normal(size=shape).astype(np.float32)

    shapes = zip(topology[1:], topology[:-1], activations, strict=True)
    return Network(tuple(Layer(draw_values(n, k), draw_values(n), name) for n, k, name in shapes))


def create_small_model(topology=(4, 5, 3), options=None, **changes):
    settings = resolve_settings({"hidden_layers": topology[1:-1], "seed": 1, **(options or {})})
    rng = np.random.default_rng(settings.seed)
    network = create_random_network(topology, settings.activations, rng)
    model = Model(network, settings, Preprocessor(topology[:1]), create_default_task(topology[-1]))
    return replace(model, **changes)


def get_network_bytes(network):
    """Return a value that is equal only for bitwise identical networks."""
    return [(array.shape, array.tobytes()) for array in network.parameters], network.activations


def describe_model(model):
    """Return every field but the parameters, as text, because 1, 1.0 and True compare equal."""
    names = [f.name for f in fields(Model) if f.name not in ("network", "optimizer_state")]
    return {name: repr(getattr(model, name)) for name in names}
