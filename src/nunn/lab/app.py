"""The Flask application: the page, its files and its API, all under one secret path."""

import mimetypes
from typing import Any

from flask import Flask, Response, abort, jsonify, redirect, render_template, request
from flask.json.provider import DefaultJSONProvider
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from nunn.core.activations import ACTIVATIONS
from nunn.core.settings import OPTIONS
from nunn.errors import NunnError, format_error
from nunn.lab import backpropagation, neuron, security, train_form
from nunn.lab.api import api
from nunn.lab.model_store import FileConflictError
from nunn.lab.runs_api import runs_api
from nunn.lab.state import LabState


class NumpyJsonProvider(DefaultJSONProvider):
    sort_keys = False

    @staticmethod
    def default(value: Any) -> Any:
        return value.tolist()


def create_app(state: LabState, token: str, ticket: str) -> Flask:
    """The page is at /TOKEN/. /TICKET redirects there, once.

    The browser is started with the ticket, since other users can read a process's arguments.
    """
    # The Windows registry may map these to text/plain, which browsers reject.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.json = NumpyJsonProvider(app)
    app.extensions["lab"] = state
    security.install_guards(app, (token, ticket))
    app.register_blueprint(api, url_prefix=f"/{token}/api")
    app.register_blueprint(runs_api, url_prefix=f"/{token}/api")
    unused_tickets = {ticket}

    @app.get(f"/{ticket}")
    def redeem_ticket() -> ResponseReturnValue:
        try:
            unused_tickets.remove(ticket)
        except KeyError:
            abort(403, f"this URL works only once; {security.URL_HINT}")
        return redirect(f"/{token}/")

    @app.get(f"/{token}/")
    def render_page() -> str:
        return render_template(
            "index.html",
            theme=state.settings_store.settings.preferences.get("theme", "auto"),
            max_upload=security.MAX_UPLOAD_BYTES,
            activations=ACTIVATIONS,
            input_limit=neuron.INPUT_LIMIT,
            weight_limit=neuron.WEIGHT_LIMIT,
            max_learning_rate=backpropagation.MAX_LEARNING_RATE,
            data_choices=train_form.DATA_CHOICES,
            options=OPTIONS,
            labels=train_form.FIELD_LABELS,
            main_options=train_form.MAIN_OPTIONS,
        )

    for error_type in (NunnError, OSError, MemoryError, HTTPException):
        app.register_error_handler(error_type, _create_error_response)
    return app


def _create_error_response(error: Exception) -> tuple[Response, int]:
    message = format_error(error, train_form.LABELS)
    status = 409 if isinstance(error, FileConflictError) else 400
    if isinstance(error, MemoryError):
        message = "out of memory; use a smaller model or image"
    elif isinstance(error, RequestEntityTooLarge):
        message, status = f"the request exceeds {request.max_content_length:,} bytes", 413
    elif isinstance(error, HTTPException):
        message, status = error.description or error.name, error.code or 500
    return jsonify(error=message), status
