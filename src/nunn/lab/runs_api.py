"""The Train tab's HTTP endpoints. Each names its run, so that every window acts on its own."""

from flask import Blueprint
from msgspec import Struct

from nunn.lab.serialization import Index, Json, decode_request, read_upload
from nunn.lab.state import get_state
from nunn.lab.train_form import TrainForm

runs_api = Blueprint("runs", __name__)


class CellRequest(Struct):
    expected: Index
    predicted: Index
    epoch: int | None = None


class SaveRequest(Struct):
    name: str
    overwrite: bool = False


class UseRequest(Struct):
    epoch: int | None = None


@runs_api.post("/settings")
def resolve_settings() -> Json:
    form = decode_request(TrainForm)
    return form.resolve_values(get_state().get_base_model(form)[0])


@runs_api.get("/runs")
def list_runs() -> list[Json]:
    return [run.get_status(include_curves=False) for run in get_state().run_store.list_runs()]


@runs_api.post("/runs")
def start_run() -> Json:
    return get_state().start_run(decode_request(TrainForm)).get_status()


@runs_api.get("/runs/<run_id>")
def get_status(run_id: str) -> Json:
    return get_state().run_store.get_run(run_id).get_status()


@runs_api.post("/runs/<run_id>/stop")
def stop_run(run_id: str) -> Json:
    get_state().run_store.get_run(run_id).request_stop()
    return {}


@runs_api.post("/runs/<run_id>/resume")
def resume_run(run_id: str) -> Json:
    get_state().run_store.resume_run(run_id)
    return {}


@runs_api.post("/runs/<run_id>/delete")
def delete_run(run_id: str) -> Json:
    get_state().run_store.delete_run(run_id)
    return {}


@runs_api.post("/runs/<run_id>/save")
def save_run(run_id: str) -> Json:
    body = decode_request(SaveRequest)
    return {"path": str(get_state().save_run(run_id, body.name, body.overwrite))}


@runs_api.post("/runs/<run_id>/use")
def activate_run(run_id: str) -> Json:
    get_state().activate_run(run_id, decode_request(UseRequest).epoch)
    return get_state().active.get_summary()


@runs_api.post("/runs/<run_id>/predict")
def predict_upload(run_id: str) -> Json:
    from nunn.lab.prediction import predict_file  # It imports the table libraries.

    return predict_file(get_state().run_store.get_run(run_id).get_model(), *read_upload())


@runs_api.get("/runs/<run_id>/evaluation")
def get_evaluation(run_id: str) -> Json:
    store = get_state().run_store
    store.release_memory(retained=(run := store.get_run(run_id)))
    return run.get_evaluation().summary


@runs_api.post("/runs/<run_id>/cell")
def get_cell_images(run_id: str) -> list[Json]:
    body = decode_request(CellRequest)
    evaluation = get_state().run_store.get_run(run_id).get_evaluation(body.epoch)
    return evaluation.get_cell_images(body.expected, body.predicted)
