"""The HTTP endpoints, other than the Train tab's. Each delegates to the module of its tab."""

import io
import random

from flask import Blueprint

from nunn.data.pictures import open_image
from nunn.errors import NunnError
from nunn.formats.model_file import parse_model
from nunn.lab import backpropagation, draw, inspection, neuron
from nunn.lab.active_model import ActiveModel
from nunn.lab.model_store import parse_path
from nunn.lab.serialization import EncodedImage, Json, decode_request, encode_image, read_upload
from nunn.lab.state import get_state

api = Blueprint("api", __name__)


@api.post("/predict/canvas")
def predict_canvas() -> Json:
    return draw.read_canvas(get_state().active, decode_request(bytes))


@api.post("/predict/input")
def predict_input() -> Json:
    pixels = decode_request(EncodedImage).decode()
    return draw.run_inference(get_state().active, pixels if pixels.any() else None)


@api.post("/sample")
def get_random_sample() -> Json:
    active, class_name = get_state().active, decode_request(str)
    if class_name not in active.rows_by_class:
        raise NunnError(f"there is no sample of class {class_name}; reload the page")
    row = random.choice(active.rows_by_class[class_name])
    return encode_image(active.images[row])


@api.post("/predict/image")
def predict_image() -> Json:
    name, data = read_upload()
    try:
        return draw.read_image(get_state().active, open_image(io.BytesIO(data)))
    except NunnError as error:
        raise NunnError(f"{name}: {error}") from None


@api.post("/neuron")
def evaluate_neuron() -> Json:
    return neuron.evaluate_neuron(decode_request(neuron.NeuronRequest))


@api.post("/inspect")
def inspect_neuron() -> Json:
    return inspection.inspect_neuron(get_state().active, decode_request(inspection.InspectRequest))


@api.get("/iris")
def get_iris_dataset() -> Json:
    return backpropagation.DATASET


@api.post("/iris")
def run_iris_steps() -> Json:
    state, body = get_state(), decode_request(backpropagation.IrisRequest)
    with state.iris_lock:
        return backpropagation.run_steps(state.get_iris_trainer(body.session), body)


@api.get("/model")
def get_model() -> Json:
    return get_state().active.get_summary()


@api.post("/model/load")
def load_model() -> Json:
    get_state().load_model(parse_path(decode_request(str)))
    return get_model()


@api.post("/model/upload")
def upload_model() -> Json:
    name, data = read_upload()
    get_state().active = ActiveModel(parse_model(data, name), name)
    return get_model()


@api.get("/storage")
def get_storage() -> Json:
    state = get_state()
    return {
        "models": state.model_store.list_models(),
        "model_directory": str(state.model_store.directory),
        "run_directory": str(state.run_store.directory),
        "recent_data": state.settings_store.settings.recent_data,
        "preferences": state.settings_store.settings.preferences,
    }


@api.post("/preferences")
def update_preferences() -> Json:
    get_state().settings_store.update_preferences(decode_request(dict))
    return {}
