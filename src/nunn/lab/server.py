"""Serves the lab on the loopback interface."""

import logging
from pathlib import Path

from waitress import create_server

from nunn.errors import NunnError
from nunn.lab.app import create_app
from nunn.lab.security import MAX_UPLOAD_BYTES, create_token
from nunn.lab.state import LabState

LOOPBACK = "127.0.0.1"


class Server:
    """The constructor binds the socket. Port 0 selects any free port."""

    def __init__(self, model_path: Path | None = None, port: int = 0) -> None:
        self.state = LabState(model_path)
        token, ticket = create_token(), create_token()
        app = create_app(self.state, token, ticket)
        # A page requests all of its files at once, and waitress would warn of the queue.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        try:
            self._waitress = create_server(
                app, host=LOOPBACK, port=port, max_request_body_size=MAX_UPLOAD_BYTES + 1
            )
        except OSError as error:
            raise NunnError(
                f"cannot listen on port {port}: {error.strerror}; choose another --port, or omit it"
            ) from error
        root = f"http://{LOOPBACK}:{self._waitress.effective_port}"
        self.url, self.one_time_url = f"{root}/{token}/", f"{root}/{ticket}"

    def serve(self) -> None:
        """Handle requests until Ctrl-C."""
        self._waitress.run()
