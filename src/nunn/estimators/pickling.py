"""Models as built-in types, arrays and model files, so that later versions can read pickles."""

from dataclasses import replace
from typing import Any

from nunn.core.model import Model
from nunn.core.network import OptimizerState
from nunn.formats.model_file import parse_model, serialize_model

PICKLED_SPEC_FIELDS = ("overrides", "defaults", "topology", "input_scale", "fallback_seed")


def encode_model(model: Model | None) -> dict[str, Any] | None:
    if model is None:
        return None
    state = model.optimizer_state or OptimizerState(())  # A model file omits Adam's moments.
    return {
        "file": serialize_model(replace(model, optimizer_state=None)),
        "slots": [slot.parameters for slot in state.slots],
        "step_count": state.step_count,
    }


def decode_model(encoded: dict[str, Any] | None) -> Model | None:
    if encoded is None:
        return None
    model = parse_model(encoded["file"], "the pickled model")
    slots = tuple(map(model.network.replace_parameters, encoded["slots"]))
    state = OptimizerState(slots, encoded["step_count"]) if slots else None
    return replace(model, optimizer_state=state)
