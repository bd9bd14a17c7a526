"""Rejects requests from other web pages and from other users of this computer."""

import secrets

from flask import Flask, Response, abort, request

LOCAL_HOSTS = ("127.0.0.1", "localhost")
MAX_REQUEST_BYTES = 2**20  # A drawing is the largest request that the page generates.
MAX_UPLOAD_BYTES = 2**26  # An image or a model file.

HEADERS = {
    # The browser then blocks every other origin.
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
URL_HINT = "open the URL that nunn-lab printed when it started"


def create_token() -> str:
    return secrets.token_urlsafe(24)


def install_guards(app: Flask, path_tokens: tuple[str, ...]) -> None:
    """Accept only local requests from the lab's own page, whose path starts with a token.

    A cookie is unsuitable: browsers send it to every port of the same host.
    """
    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST_BYTES

    @app.before_request
    def check_request() -> None:
        if request.host.partition(":")[0] not in LOCAL_HOSTS:
            abort(403, f"the lab accepts only a local Host header; {URL_HINT}")
        if request.origin not in (None, f"http://{request.host}"):
            abort(403, f"the lab accepts only its own Origin; {URL_HINT}")
        prefix = request.path.split("/")[1].encode()
        if not any(secrets.compare_digest(prefix, token.encode()) for token in path_tokens):
            abort(403, f"the URL's token is not the running lab's; {URL_HINT}")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response
